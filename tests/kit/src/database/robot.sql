-- The columns of the robot's two tables that matter to plugins, with its types and its indexes.
CREATE TABLE messages (
    id BIGINT PRIMARY KEY,
    type INT NOT NULL,
    is_recalled BOOLEAN DEFAULT FALSE,
    content TEXT,
    from_wxid VARCHAR(64),
    sender_wxid VARCHAR(64),
    attachment_url VARCHAR(1024),
    created_at BIGINT NOT NULL
) /* options */;
CREATE INDEX messages_from ON messages (from_wxid);
CREATE INDEX messages_type ON messages (type);
CREATE INDEX messages_sender ON messages (sender_wxid);
CREATE INDEX messages_created ON messages (created_at);

CREATE TABLE chat_room_members (
    id BIGINT PRIMARY KEY,
    chat_room_id VARCHAR(64) NOT NULL,
    wechat_id VARCHAR(64) NOT NULL,
    nickname VARCHAR(64),
    remark VARCHAR(255),
    is_leaved BOOLEAN DEFAULT FALSE,
    score BIGINT NOT NULL DEFAULT 0
) /* options */;
CREATE INDEX members_room ON chat_room_members (chat_room_id);
CREATE INDEX members_id ON chat_room_members (wechat_id);
