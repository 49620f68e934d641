"""Hides payment card numbers in text."""

import re

_CARD = re.compile(r"\d(?:[ -]?\d){12,}")


def mask_cards(text: str) -> str:
    """Any run of 13 or more digits, even a mistyped card's, keeps only its last four."""
    return _CARD.sub(lambda found: "****" + re.sub(r"\D", "", found[0])[-4:], text)
