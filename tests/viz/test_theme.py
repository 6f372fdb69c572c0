import imputers
from imputers.analysis.advice import DEFAULT_CANDIDATES, WIDE_TABLE_CANDIDATES
from viz.theme import escape_label, escape_labels, get_method_colour, get_method_dash


def test_escape_label_escapes_html_latex_and_templates():
    assert escape_label("<a href='x'>$1$ %{y}") == "&lt;a href='x'&gt;&#36;1&#36; &#37;{y}"


def test_truncated_labels_remain_distinct():
    assert len(set(escape_labels(f"{'a' * 30}{index}{'z' * 30}" for index in range(3)))) == 3


def test_every_method_has_a_distinct_line_style():
    names = imputers.methods()

    assert len({(get_method_colour(name), get_method_dash(name)) for name in names}) == len(names)


def test_em_and_knn_have_distinct_colours():
    assert get_method_colour("em") != get_method_colour("knn")


def test_methods_that_are_compared_by_default_have_distinct_colours():
    for names in (*DEFAULT_CANDIDATES.values(), *WIDE_TABLE_CANDIDATES.values()):
        assert len(set(map(get_method_colour, names))) == len(names)
