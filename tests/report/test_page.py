from askworld.report.page import Cell, Page

AWKWARD = "</svg><script>document.title = 1</script> <b>$x^2$ & \\frac 東京"


def test_names_appear_as_text_in_every_part(browse, tmp_path):
    page = Page(AWKWARD, AWKWARD)
    page.section(AWKWARD, AWKWARD)
    page.headlines({AWKWARD: AWKWARD})
    page.table([AWKWARD, "share"], [[AWKWARD, Cell("50%", AWKWARD, bar=0.5)]], folded=AWKWARD)
    with page.figure(AWKWARD, wide=True) as axes:
        axes.plot([0, 1], label=AWKWARD)
        axes.legend()
    page.save(tmp_path / "page.html")

    shown = browse(tmp_path / "page.html")
    assert shown.title() == AWKWARD
    assert shown.locator("script, b").count() == 0
    for part in "h1", "h2", "p", "dt", "dd", "th", "td", "small", "summary", "figcaption", "svg text":
        assert AWKWARD in shown.locator(part).all_text_contents()
