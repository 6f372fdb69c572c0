import pytest

from imputers.expressions.tokenizer import index_unquoted_names, tokenize_text


@pytest.mark.parametrize(
    ("text", "expected_kinds"),
    [
        ("a <> 1.5e3 AND !true", "name != number and not boolean"),
        ("`a b` %in% c('x')", "column in name ( string )"),
        ("y ~ . + (1 | g):x", "name ~ . + ( number or name ) : name"),
        ("2nd $", "invalid invalid"),
    ],
)
def test_token_kinds_are_canonical(text, expected_kinds):
    assert [token.kind for token in tokenize_text(text)] == [*expected_kinds.split(), "end"]


@pytest.mark.parametrize(
    ("text", "column_names", "expected_texts"),
    [
        ("a + b + c", ["a", "b", "a + b"], ["a + b", "+", "c"]),
        ("a + bc", ["a + b"], ["a", "+", "bc"]),
        ("a + (b)", ["+"], ["a", "+", "(", "b", ")"]),
    ],
)
def test_longest_unquoted_name_is_matched_only_as_a_whole_operand(text, column_names, expected_texts):
    tokens = tokenize_text(text, index_unquoted_names(text, column_names))
    assert [token.text for token in tokens[:-1]] == expected_texts
