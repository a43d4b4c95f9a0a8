"""The libraries' public items, from the listings in .ci/api and from rustdoc's JSON."""

import re
from typing import Any

from facts import requirement

OPEN = "#[non_exhaustive] "
# `crate::modules::Type`. Which of a type's paths a listing prints depends on private modules.
TYPE_PATH = re.compile(r"\b([a-z]\w*)(?:::[a-z]\w*)*::([A-Z]\w*)")
DECLARATION = re.compile(r"pub (struct|enum|trait) ([\w:]+)")
FREE_FUNCTION = re.compile(r"pub (?:\w+ )*fn [a-z]\w*(?:::[a-z]\w*)+[<(]")
FUNCTION = re.compile(r"pub (?:\w+ )*fn ")
MEMBER = re.compile(r"pub (\w+(?:::\w+)+)(?:$|\(|: | = )")
PRIVATE_FIELDS = re.compile(r"\(_(?:, _)*\)")
# Different types with one name, which only their modules tell apart.
SHARED_NAMES = {"Suite"}
# An impl whose bound was widened, with the impls that together cover all that it did.
OUTCOME_OF_RESULT = (
    "impl<T: datatask_core::IntoOutcome, E: {}> datatask_core::IntoOutcome for core::Result<T, E>"
)
IMPLIED = {
    OUTCOME_OF_RESULT.format("core::Display"): {
        OUTCOME_OF_RESULT.format("core::Into<datatask_core::Failure>"),
        "impl<E: core::Display> core::From<E> for datatask_core::Failure",
    },
}


def without_modules(text: str) -> str:
    def shorten(path: re.Match[str]) -> str:
        return path[0] if path[2] in SHARED_NAMES else f"{path[1]}::{path[2]}"

    return TYPE_PATH.sub(shorten, text)


def items(listing: str) -> set[str]:
    facts: set[str] = set()
    # Users may match or build these in full, so they can gain no variant or field.
    exhaustive: set[str] = set()
    in_trait_impl = False
    for whole_line in listing.splitlines():
        line = whole_line.removeprefix(OPEN)
        is_exhaustive = line == whole_line
        if line.startswith("impl"):
            in_trait_impl = " for " in line
        elif declaration := DECLARATION.match(line):
            in_trait_impl = False
            line = PRIVATE_FIELDS.sub("", line)
            facts.add(f"path {declaration[2]}")
            if is_exhaustive and declaration[1] == "enum":
                exhaustive.add(without_modules(declaration[2]))
        elif member := MEMBER.match(line):
            path = without_modules(member[1])
            owner, _, name = path.rpartition("::")
            if owner in exhaustive:
                facts.add(requirement(f"exhaustive {owner}", name))
            if is_exhaustive and name[0].isupper():
                exhaustive.add(path)
        elif in_trait_impl and FUNCTION.match(line) and not FREE_FUNCTION.match(line):
            # The `impl` line stands for its methods: one may be left to the trait's default.
            continue
        facts.add(without_modules(line))
    facts |= {fact for fact, grounds in IMPLIED.items() if grounds <= facts}
    return facts | {f"exhaustive {path}" for path in exhaustive}


def traits(rustdoc: dict[str, Any]) -> set[str]:
    """What an implementation of each trait must define, which the listings do not show."""
    facts: set[str] = set()
    index = rustdoc["index"]
    crate = index[str(rustdoc["root"])]["name"]
    for item in index.values():
        if item["crate_id"] != 0 or "trait" not in item["inner"]:
            continue
        owner = f"trait {crate}::{item['name']}"
        facts.add(owner)
        for member_id in item["inner"]["trait"]["items"]:
            member = index[str(member_id)]
            ((kind, details),) = member["inner"].items()
            default = {"function": "has_body", "assoc_const": "value", "assoc_type": "type"}[kind]
            if not details[default]:
                facts.add(requirement(owner, member["name"]))
    return facts
