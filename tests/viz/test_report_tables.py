import pandas as pd

from viz.report import TABLE_WIDTH_CHARACTERS, split_table


def test_wide_table_is_split_into_parts_that_repeat_the_labels():
    frame = pd.DataFrame(
        {"Variable": ["age"]} | {f"Group {index}": ["51.2 (48.1 to 54.3)"] for index in range(12)}
    )

    parts = split_table(frame)

    assert [name for part in parts for name in part.columns[1:]] == list(frame.columns[1:])
    assert all(part.columns[0] == "Variable" for part in parts)
    assert max(len("   ".join(part.iloc[0])) for part in parts) <= TABLE_WIDTH_CHARACTERS
    assert len(split_table(frame.iloc[:, :3])) == 1


def test_last_part_is_not_a_lone_column():
    cells = {f"Group {index}": ["51.2 (48.1 to 54.3)"] for index in range(4)}

    parts = split_table(pd.DataFrame({"Variable": ["age"]} | cells))

    assert [part.shape[1] for part in parts] == [3, 3]
