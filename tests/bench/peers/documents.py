"""Writes a sample at the given .docx or .xlsx PATH. For each line of input, reads it and prints its last value."""

import io
import sys
from pathlib import Path

import docx
import openpyxl

PARAGRAPH_COUNT = 2000
ROW_COUNT = 2000
COLUMN_COUNT = 10


def write_docx(path: Path) -> None:
    """Write PARAGRAPH_COUNT paragraphs of three runs each."""
    document = docx.Document()
    for number in range(PARAGRAPH_COUNT):
        paragraph = document.add_paragraph("The buyer pays within thirty days of delivery, ")
        paragraph.add_run("as agreed").bold = True
        paragraph.add_run(f" in clause{number}")
    document.save(str(path))


def read_docx(content: bytes) -> str:
    """Return the text of every paragraph."""
    return "\n".join(paragraph.text for paragraph in docx.Document(io.BytesIO(content)).paragraphs)


def write_xlsx(path: Path) -> None:
    """Write ROW_COUNT rows of numbers that end with a string."""
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    for number in range(ROW_COUNT):
        sheet.append([*(number + column / 4 for column in range(COLUMN_COUNT - 1)), f"item{number}"])
    workbook.save(path)


def read_xlsx(content: bytes) -> str:
    """Return every cell's value, read in openpyxl's fastest mode."""
    workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    return "\n".join("\t".join(map(str, row)) for sheet in workbook for row in sheet.iter_rows(values_only=True))


if __name__ == "__main__":
    sample = Path(sys.argv[1])
    write_sample, read_sample = (write_docx, read_docx) if sample.suffix == ".docx" else (write_xlsx, read_xlsx)
    write_sample(sample)
    sample_bytes = sample.read_bytes()
    for _ in sys.stdin:
        print(read_sample(sample_bytes).rsplit(maxsplit=1)[-1], flush=True)
