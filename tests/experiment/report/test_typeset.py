from octgraph.experiment.report.typeset import Table


def test_wide_tables_are_split_and_keep_every_cell():
    cells = [f"{number}.00 ± 1.00" for number in range(100, 120)]
    text = Table(
        "title", ["surface", *["a long name for a run " * 2] * 20], [["ilm", *cells]]
    ).text()
    assert max(map(len, text.splitlines())) <= 100
    assert all(cell in text for cell in cells)


def test_markup_in_names_stays_text():
    table = Table("t", ["run"], [["<b>a|b</b> _c_ d_e\n[f](g)"]])
    assert r"| \<b\>a\|b\</b\> \_c\_ d_e \[f\](g) |" in table.markdown()
