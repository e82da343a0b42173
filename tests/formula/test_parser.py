"""The grammar against R's parser, and the errors that point into the text."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jointinla as ji
from jointinla.formula.parser import MOST_CHARACTERS, MOST_NESTING, parse
from jointinla.formula.syntax import Literal, Name, text


def tree(node):
    """The tree in prefix form."""
    if isinstance(node, Name):
        return node.name
    if isinstance(node, Literal):
        return repr(node.value)
    args = [f"{name}=" * bool(name) + tree(arg) for name, arg in zip(node.names, node.args, strict=True)]
    return f"({' '.join([node.function, *args])})"


def trees(source):
    return [tree(statement) for statement in parse(source)]


# What R's str2lang() gives.
PRECEDENCE = {
    "-a^b": "(- (^ a b))",
    "a^b^c": "(^ a (^ b c))",
    "a^-b*c": "(* (^ a (- b)) c)",
    "-a:b": "(: (- a) b)",
    "a:b^c": "(: a (^ b c))",
    "a*b:c": "(* a (: b c))",
    "a%in%b*c": "(* (%in% a b) c)",
    "a:b%in%c": "(%in% (: a b) c)",
    "a-b-c": "(- (- a b) c)",
    "a/b*c": "(* (/ a b) c)",
    "!a==b": "(! (== a b))",
    "!a&b": "(& (! a) b)",
    "a|b&c": "(| a (& b c))",
    "a*!b+c": "(* a (! (+ b c)))",
    "a==!b&c": "(& (== a (! b)) c)",
    "-!a+b": "(- (! (+ a b)))",
    "y~a|b": "(~ y (| a b))",
    "~a+b": "(~ (+ a b))",
    "a<-b~c": "(<- a (~ b c))",
    "a<-b<-c": "(<- a (<- b c))",
    "a$b^c": "(^ ($ a b) c)",
    "-a[b]": "(- ([ a b))",
    "a+b<c": "(< (+ a b) c)",
    "a< -b": "(< a (- b))",
    "a**b": "(^ a b)",
    "a=b<-c": "(= a (<- b c))",
}


@pytest.mark.parametrize(("source", "expected"), PRECEDENCE.items())
def test_precedence_is_rs(source, expected):
    assert trees(source) == [expected]


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("1e-3", 0.001),
        (".5", 0.5),
        ("2L", 2.0),
        ("0x1F", 31.0),
        ("Inf", math.inf),
        ("TRUE", True),
        ("False", False),
        ("NULL", None),
        ("'a # b'", "a # b"),
        (r'"a\"\n\\"', 'a"\n\\'),
        (r'"\u00e9"', "é"),
    ],
)
def test_literals(source, value):
    assert trees(source) == [repr(value)]


def test_names():
    assert trees("t.size; `my col`; größe; .x; splines::ns(t)") == ["t.size", "my col", "größe", ".x", "(ns t)"]


def test_pythons_spellings_give_rs_trees():
    assert trees('g([1, 2], {"a": True}, None)') == trees("g(c(1, 2), list(a=TRUE), NULL)")


def test_a_whole_r_call_parses():
    assert trees('r <- inla(y ~ f(id), family="beta", data=d)') == ["(<- r (inla (~ y (f id)) family='beta' data=d))"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_line_goes_on_after_an_operator_or_inside_brackets(newline):
    source = "\n# first\nx ~ a +  # more\n\n  g(b\n, c)\ny ~\n d;;\n".replace("\n", newline)
    assert trees(source) == ["(~ x (+ a (g b c)))", "(~ y d)"]


@pytest.mark.parametrize(
    ("source", "message", "marked"),
    [
        ("y ~ a + * b", "unexpected '*'", 8),
        ("y ~ a b", "unexpected 'b'", 6),
        ("y ~ f(id", "( is never closed", 5),
        ("y ~ a)", "unexpected ')'", 5),
        ("y ~ g(a]", "unexpected ']'", 7),
        ("y ~ a +", "ends too early", 7),
        ('y ~ g("a)', '" is never closed', 6),
        ("y ~ \u2212a", "Retype it", 4),
        ("y ~ a < b < c", "unexpected '<'", 10),
        ("y ~ g(a=1, a=2)", "given twice", 13),
        (r'y ~ g("\d")', "unknown escape", 6),
    ],
)
def test_a_syntax_error_shows_its_line_with_a_caret(source, message, marked):
    with pytest.raises(ji.FormulaError) as caught:
        parse(f"x ~ t\n{source}")
    first, line, carets = str(caught.value).split("\n")
    assert message in first
    assert line == "    " + source
    assert carets.index("^") == 4 + marked


def test_a_long_line_is_cut_around_the_mistake():
    with pytest.raises(ji.FormulaError) as caught:
        parse("a + " * 200 + "@" + " + a" * 200)
    _, line, carets = str(caught.value).split("\n")
    assert len(line) < 200
    assert line[carets.index("^")] == "@"


@pytest.mark.parametrize("source", ["(" * 5000 + "a", "-" * 200 + "a", "a^" * 200 + "a", "a*" * 200 + "a"], ids=len)
def test_deep_nesting_is_refused(source):
    with pytest.raises(ji.FormulaError, match=f"nested more than {MOST_NESTING}"):
        parse(source)


def test_long_text_is_refused():
    with pytest.raises(ji.FormulaError, match="characters; the limit"):
        parse("a" * (MOST_CHARACTERS + 1))


def test_a_long_sum_is_not_nesting():
    source = "+".join(["a"] * 3000)
    assert text(parse(source)[0]) == source


TOKENS = [*"abf1~+-*/:^()[]{},;=|&!<>$\"'`#%\\ \n", "%in%", "<-", "**", "TRUE", "0x", "1e", "::", "é"]


@given(st.text(max_size=30) | st.lists(st.sampled_from(TOKENS), max_size=15).map("".join))
def test_any_text_parses_or_raises_a_formula_error(source):
    try:
        statements = parse(source)
    except ji.FormulaError as error:
        assert "^" in str(error)
    else:
        assert all(text(statement) for statement in statements)


def _larger(inner):
    operator = st.sampled_from(["+", "-", "*", "/", ":", "^", "%%", "%in%", "&", "|"])
    return st.one_of(
        st.builds("{} {} {}".format, inner, operator, inner),
        st.builds("(({}) {} ({}))".format, inner, st.sampled_from(["<", "==", "~"]), inner),
        st.builds("(a < -{})".format, inner),
        st.builds("{} {}".format, st.sampled_from("-+!"), inner),
        st.builds("g({}, key = {})".format, inner, inner),
        st.builds("({})[{}]".format, inner, inner),
    )


@given(
    st.recursive(st.sampled_from(["a", "t.size", "`my col`", "2", "1e-3", "TRUE", "'a \"b'"]), _larger, max_leaves=8)
)
def test_a_label_parses_back_to_the_same_tree(source):
    (node,) = parse(f"I({source})")
    assert trees(text(node)) == [tree(node)]
