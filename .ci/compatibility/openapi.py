"""The HTTP API's routes, parameters and keys. Tests hold the document to the router."""

from collections.abc import Iterator
from typing import Any

from facts import requirement

Node = dict[str, Any]
Places = Iterator[tuple[str, Node]]


def operations(document: Node) -> set[str]:
    facts: set[str] = set()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            facts.update(Operation(document, f"{method.upper()} {path}").facts(operation))
    return facts


class Operation:
    def __init__(self, document: Node, route: str) -> None:
        self.document = document
        self.route = route

    def resolve(self, node: Node) -> Node:
        if "$ref" not in node:
            return node
        target = self.document
        for key in node["$ref"].split("/")[1:]:
            target = target[key]
        return target

    def facts(self, operation: Node) -> Iterator[str]:
        yield self.route
        for parameter in map(self.resolve, operation.get("parameters", [])):
            name = f"{parameter['in']} {parameter['name']}"
            yield from self.accepted(f"{self.route} {name}", parameter["schema"])
            if parameter.get("required"):
                yield requirement(self.route, name)
        body = operation.get("requestBody", {})
        if body.get("required"):
            yield requirement(self.route, "a body")
        for media_type, content in body.get("content", {}).items():
            yield from self.accepted(f"{self.route} body {media_type} ", content["schema"])
        for status, reference in operation["responses"].items():
            response, place = self.resolve(reference), f"{self.route} {status}"
            yield place
            for header in response.get("headers", {}):
                yield f"{place} header {header}"
            for media_type, content in response.get("content", {}).items():
                schema = content.get("x-data-schema", content["schema"])
                yield from self.returned(f"{place} {media_type} ", schema)

    def accepted(self, root: str, schema: Node) -> Iterator[str]:
        """A request may come to take more types and values, but to need no more keys."""
        for place, node in self.walk(root, schema):
            yield place
            for value in types(node) + node.get("enum", []):
                yield f"{place} takes {value}"
            for key in node.get("required", []):
                yield requirement(place, key)

    def returned(self, root: str, schema: Node) -> Iterator[str]:
        """A response may gain keys and values, but a key keeps its types and does not go missing."""
        for place, node in self.walk(root, schema):
            yield place
            for value in node.get("enum", []):
                yield f"{place} may be {value}"
            for name in types(node):
                yield requirement(place, f"clients to read {name}")
            for key in node.get("required", []):
                yield f"{place}.{key} is always there"

    def walk(self, place: str, schema: Node | bool, outer: tuple[Node, ...] = ()) -> Places:
        """A schema that holds itself is entered once."""
        if isinstance(schema, bool):
            return
        node = self.resolve(schema)
        yield place, node
        if any(node is it for it in outer):
            return
        outer = (*outer, node)
        for choice in node.get("oneOf", []) + node.get("anyOf", []):
            yield from self.walk(place, choice, outer)
        for key, value in node.get("properties", {}).items():
            yield from self.walk(f"{place}.{key}", value, outer)
        yield from self.walk(f"{place}.*", node.get("additionalProperties", False), outer)
        yield from self.walk(f"{place}[]", node.get("items", False), outer)


def types(node: Node) -> list[str]:
    named = node.get("type", [])
    return [named] if isinstance(named, str) else list(named)
