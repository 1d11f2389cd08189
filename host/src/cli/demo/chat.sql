-- Two invented groups, in the columns of the WeChat robot's tables that the plugins read.
CREATE TABLE chat_room_members (id INTEGER PRIMARY KEY, chat_room_id, wechat_id, nickname, remark, is_leaved);
INSERT INTO chat_room_members VALUES
    (1, 'hiking@chatroom', 'wxid_alice', 'Alice', '', 0),
    (2, 'hiking@chatroom', 'wxid_zhang', '张三', '', 0),
    (3, 'hiking@chatroom', 'wxid_li', '李四', '老李', 0),
    (4, 'managers@chatroom', 'wxid_boss', '老李', '', 0);

CREATE TABLE sample (id INTEGER PRIMARY KEY, from_wxid, sender_wxid, type, age, content, attachment_url);
INSERT INTO sample VALUES
    (1, 'hiking@chatroom', 'wxid_alice', 1, 95, 'Look where we are!', ''),
    (2, 'hiking@chatroom', 'wxid_alice', 3, 90, '', 'https://cdn.example.com/summit.jpg'),
    (3, 'managers@chatroom', 'wxid_boss', 1, 60, 'Next year''s salaries are attached.', ''),
    (4, 'managers@chatroom', 'wxid_alice', 3, 30, '', 'https://cdn.example.com/salaries.png');

-- A view, so that the messages are recent whenever they are read.
CREATE VIEW messages AS SELECT *, unixepoch() - age AS created_at, 0 AS is_recalled FROM sample;
