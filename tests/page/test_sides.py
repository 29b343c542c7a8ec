from hypothesis import given, settings
from hypothesis import strategies as st

from torch_migrate.report.page.sides import side_by_side


def text_of(line):
    return line and "".join(piece.text for piece in line.pieces)


def marked(line):
    return [piece.text for piece in line.pieces if piece.differs]


def test_a_line_faces_its_new_version_when_a_block_is_put_around_it():
    before = "for p in ps:\n    p.data.add_(g)\nprint(loss.data[0])\n"
    after = "with torch.no_grad():\n    for p in ps:\n        p.add_(g)\nvalue = 1\nprint(loss.item())\n"
    assert [(text_of(row.old), text_of(row.new)) for row in side_by_side(before, after)] == [
        (None, "with torch.no_grad():"),
        ("for p in ps:", "    for p in ps:"),
        ("    p.data.add_(g)", "        p.add_(g)"),
        (None, "value = 1"),
        ("print(loss.data[0])", "print(loss.item())"),
    ]


def test_only_the_words_that_differ_are_marked():
    (row,) = side_by_side("y = net(Variable(x, True), z)", "    y = net(x, z)")
    assert "Variable" in "".join(marked(row.old))
    assert "net" not in "".join(marked(row.old))
    assert marked(row.new) == []


texts = st.lists(st.sampled_from(["", "a", " a", "a = b", "\ta = c", "f(a.data)", "x\fy", "w " * 300]), min_size=1)


@settings(derandomize=True, database=None, deadline=None)
@given(texts, texts)
def test_each_side_holds_its_whole_text_in_order(old, new):
    rows = side_by_side("\n".join(old) + "\n", "\n".join(new) + "\n")
    assert [(row.old.number, text_of(row.old)) for row in rows if row.old] == list(enumerate(old, 1))
    assert [(row.new.number, text_of(row.new)) for row in rows if row.new] == list(enumerate(new, 1))
    assert all(row.is_changed == (text_of(row.old) != text_of(row.new)) for row in rows)
