"""The mention skill in the old shape: a process for each call, with pymysql and urllib."""

import argparse
import json
import os
import sys
import urllib.request

import pymysql

Member = tuple[str, str | None, str | None]


def candidates(group: str, name: str) -> list[Member]:
    connection = pymysql.connect(
        host=os.environ["MYSQL_HOST"],
        port=int(os.environ["MYSQL_PORT"]),
        user=os.environ["MYSQL_USER"],
        password=os.environ["MYSQL_PASSWORD"],
        database=os.environ["ROBOT_CODE"],
        charset="utf8mb4",
    )
    with connection, connection.cursor() as cursor:
        cursor.execute(
            "SELECT wechat_id, remark, nickname FROM chat_room_members WHERE chat_room_id = %s"
            " AND (is_leaved IS NULL OR is_leaved = 0) AND (remark LIKE %s OR nickname LIKE %s) ORDER BY id",
            (group, f"%{name}%", f"%{name}%"),
        )
        return list(cursor.fetchall())


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--mention", required=True)
    parser.add_argument("--content", default=" ")
    args = parser.parse_args()
    group, name = os.environ["ROBOT_FROM_WX_ID"], args.mention

    members = candidates(group, name)
    if not members:
        sys.exit(f"未找到当前群内未退群成员: {name}")
    best = min(members, key=lambda member: (member[1] != name, member[2] != name, name not in (member[1] or "")))
    request = urllib.request.Request(
        f"http://127.0.0.1:{os.environ['ROBOT_WECHAT_CLIENT_PORT']}/api/v1/robot/message/send/text",
        json.dumps({"to_wxid": group, "content": args.content, "at": [best[0]]}).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request) as response:
        if json.load(response)["code"] != 200:
            sys.exit("艾特消息发送失败")
    print("艾特消息发送成功")


if __name__ == "__main__":
    main()
