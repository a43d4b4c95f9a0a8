"""An interface as a set of lines, and the one rule that compares two of them.

Most lines are things that users may rely on, so none may go. A line `OWNER requires THING` is
something that users must supply or handle: it may go, but a released OWNER may not gain one.
"""

REQUIRES = " requires "


def requirement(owner: str, thing: str) -> str:
    return f"{owner}{REQUIRES}{thing}"


def breaks(released: set[str], current: set[str]) -> list[str]:
    """What would stop a program that was written against `released`."""
    found = [f"lost: {line}" for line in released - current if REQUIRES not in line]
    for line in current - released:
        owner, is_requirement, _ = line.partition(REQUIRES)
        if is_requirement and owner in released:
            found.append(f"new requirement: {line}")
    return sorted(found)
