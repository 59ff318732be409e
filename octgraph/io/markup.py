"""XML files from elsewhere, parsed without expanding or fetching anything."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from octgraph.errors import InputError
from octgraph.io.stored import decoding

MAX_BYTES = 128 * 2**20


def parse_xml(path: Path) -> Element:
    """The root element."""
    with decoding(path, "XML"):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the {MAX_BYTES >> 20} MB that XML may be.")
        try:
            return ElementTree.fromstring(path.read_bytes(), forbid_dtd=True)
        except DefusedXmlException:
            raise InputError(
                f"{path} has a DOCTYPE or entities, as no scanner's XML has."
            ) from None


def number(element: Element, where: str) -> float:
    """The number in a child element. Some exports write a decimal comma."""
    text = (element.findtext(where) or "").strip().replace(",", ".")
    if not re.fullmatch(r"[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?", text):
        raise ValueError(f"its {where} is missing or not a number.")
    return float(text)
