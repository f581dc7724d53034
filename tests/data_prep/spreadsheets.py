"""Writes workbooks with other libraries than the one that reads them."""

import datetime

import openpyxl
from odf import opendocument, table, text


def write_xlsx(path, sheets, edit=lambda book: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    edit(book)
    book.save(path)
    return path


def write_ods(path, sheets):
    """A dict stands for a text cell with those attributes."""
    book = opendocument.OpenDocumentSpreadsheet()
    for name, rows in sheets.items():
        book.spreadsheet.addElement(sheet := table.Table(name=name))
        for values in rows:
            sheet.addElement(row := table.TableRow())
            for value in values:
                row.addElement(_ods_cell(value))
    book.save(str(path))
    return path


def _ods_cell(value):
    if value is None:
        return table.TableCell()
    if isinstance(value, int | float):
        return table.TableCell(valuetype="float", value=value)
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        duration = f"PT{minutes // 60:02.0f}H{minutes % 60:02.0f}M{round(seconds, 6):09.6f}S"
        return table.TableCell(valuetype="time", timevalue=duration)
    cell = table.TableCell(valuetype="string", **(value if isinstance(value, dict) else {}))
    cell.addElement(text.P(text=str(value)))
    return cell
