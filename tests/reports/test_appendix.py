from pypdf import PdfReader

from traumasurv.reports.rendering.document import Heading, Paragraph, ReportDocument, ReportTable
from traumasurv.reports.rendering.pagination import build_printable_report
from traumasurv.reports.rendering.pdf import write_pdf


def render_pages(tmp_path, *appendix):
    write_pdf(
        build_printable_report(ReportDocument("Title", [Paragraph("Front")], appendix), {}),
        tmp_path / "out.pdf",
    )
    return [page.extract_text() for page in PdfReader(tmp_path / "out.pdf").pages]


def test_a_long_list_keeps_every_row_in_order_under_a_header_on_each_page(qapp, tmp_path):
    ids = [f"P{number:07}" for number in range(300)]
    table = ReportTable(["Id", "Verdict"], [[patient_id, ""] for patient_id in ids], has_tall_rows=True)
    front, *pages = render_pages(tmp_path, Heading("Deaths"), table)
    assert "P0" not in front
    assert [word for page in pages for word in page.split() if word.startswith("P0")] == ids
    assert all(page.count("Verdict") == 1 for page in pages)
    assert f"Page {len(pages) + 1} of {len(pages) + 1}" in " ".join(pages[-1].split())


def test_a_heading_never_ends_a_page(qapp, tmp_path):
    for row_count in range(44, 58):
        table = ReportTable(["Id", "Verdict"], [["first", ""]] * row_count)
        pages = render_pages(
            tmp_path, table, Heading("Others"), ReportTable(["Id", "Verdict"], [["second", ""]])
        )
        assert any("Others" in page and "second" in page for page in pages)


def test_cells_wrap_are_escaped_and_are_truncated_if_too_long(qapp, tmp_path):
    note = "<b>bold</b> " + "and so on " * 20 + "the end"
    _, page = render_pages(tmp_path, ReportTable(["Id", "Note", "Verdict"], [["x" * 5000, note, ""]]))
    assert "".join(note.split()) in "".join(page.split())
    assert "x…" in "".join(page.split())
