"""Text as a literal of SQL, for every layer that writes any."""


def sql_text(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"
