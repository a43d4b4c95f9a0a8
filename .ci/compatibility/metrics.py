"""The metrics' names, kinds and labels, from the macros that report them."""

import re

MACRO = r"(counter|gauge|histogram)!\("
CALL = re.compile(rf'\b{MACRO}\s*"(\w+)"([^;]*?)\)\s*\.(?:increment|decrement|set|record)\(')


def reported(source: str) -> set[str]:
    facts: set[str] = set()
    for kind, name, labels in CALL.findall(source):
        facts.add(f"{kind} {name}")
        facts.update(f"{kind} {name} label {key}" for key in re.findall(r'"(\w+)"\s*=>', labels))
    return facts
