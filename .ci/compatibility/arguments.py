"""Every command's options and arguments, from its `--help`."""

import re
from collections.abc import Callable, Iterator

from facts import requirement

# An entry starts near the margin, and its description is indented further.
ENTRY = re.compile(r"^ {2,6}(?=[-<\[])", re.MULTILINE)
OPTION = re.compile(r"(?:(-\w), )?(--[\w-]+)( <)?")


def commands(help_of: Callable[[list[str]], str], words: list[str]) -> set[str]:
    """The command `words`, and all that are under it."""
    text = help_of(words)
    facts = set(command(" ".join(["datatask", *words]), text))
    listed = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  (\S+)", listed, re.MULTILINE):
        if name != "help":
            facts |= commands(help_of, [*words, name])
    return facts


def command(name: str, text: str) -> Iterator[str]:
    yield name
    usage = text.partition("Usage: ")[2].partition("\n")[0]
    for option in re.findall(r"--[\w-]+", usage):
        yield requirement(name, option)
    position = 0
    for entry in ENTRY.split(text)[1:]:
        entry = re.split(r"\n(?=\S)", entry)[0]
        if option := OPTION.match(entry):
            short, long, has_value = option.groups()
            place = f"{name} {long}"
            yield f"{place} takes {'a' if has_value else 'no'} value"
            if short:
                yield f"{place} is also {short}"
        else:
            position += 1
            place = f"{name} argument {position}"
            yield place
            if entry.startswith("<"):
                yield requirement(name, f"argument {position}")
            if entry.split()[0].endswith("..."):
                yield f"{place} repeats"
        for variable in re.findall(r"DATATASK_\w+", entry):
            yield f"{place} reads {variable}"
        for values in re.findall(r"\[possible values: (.*?)\]", entry):
            yield from (f"{place} takes {value}" for value in values.split(", "))
        for value in re.findall(r"^ +- ([\w-]+)", entry, re.MULTILINE):
            yield f"{place} takes {value}"
