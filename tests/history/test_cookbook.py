import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "history.md").read_text(encoding="utf-8")
PARAMS = {"account": "ann", "coalition": "c-1", "at": "2026-01-06T12:00"}
MONDAY_2, RENEWAL = "2026-01-05T02:00:00Z", "2026-02-05T09:59:00Z"

# The number of rows that each recipe gives, and how its first row starts.
ANSWERS = {
    "Who was refused, and by which budget?": (1, ["ann", "coalition", 2]),
    "What did one account get?": (3, ["2026-01-06T10:01:00Z"]),
    "Who used the most on a day?": (2, ["bob", 70, 0, 0.1]),
    "How much has a coalition learned over time?": (2, [MONDAY_2, "spam", 3, 0.2, 30]),
    "How much has the service given away, by day?": (1, ["2026-01-05", "spam", 0.25]),
    "Who was in a coalition at a given time?": (3, ["ann", "linked", MONDAY_2]),
    "Why is each coalition linked?": (1, ["c-1", 2, "overlap", 12.5]),
    "Who else calls from a coalition's networks?": (1, ["dan", 1]),
    "Whose budget is used up?": (3, ["ann", "c-1", RENEWAL]),
    "How full are the pools?": (1, ["spam", "service", 0.1]),
    "What have operators done?": (1, ["2026-01-07T00:00:00Z", "ops", "unlink", ["cat"]]),
}


def test_every_recipe_answers_its_question(week):
    recipes = dict(
        re.findall(r"^### ([^\n]+)\n.*?```sql\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE)
    )
    assert recipes.keys() == ANSWERS.keys() and PAGE.count("```sql") == len(recipes)
    for question, (count, start) in ANSWERS.items():
        rows = week.query(recipes[question], PARAMS).rows
        assert (len(rows), rows[0][: len(start)]) == (count, start), question


def test_the_page_lists_every_view_with_its_columns(history):
    listed = dict(re.findall(r"^\| `(\w+)` \|[^|\n]+\| (`[^|\n]+`) \|$", PAGE, re.MULTILINE))
    views = "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine = 'View'"
    assert listed == {
        view: ", ".join(f"`{name}`" for name in history.query(f"SELECT * FROM {view}").columns)
        for (view,) in history.query(views).rows
    }
