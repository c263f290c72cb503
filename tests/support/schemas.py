"""Random JSON schemas, of the keywords that Ringlet enforces. Each allows some value."""

import random
from typing import Any

Schema = dict[str, Any]

NAMES = ["a", "ab", "title", "description", "type", "größe", 'say "hi"', "back\\slash", "", "名"]
PATTERNS = [
    r"^[A-Z]{2}-\d{3,5}$",
    r"^(red|green|blue)( and (red|green|blue))*$",
    r"^[^a]{2,300}$",
    r'^["\\\n\t]+$',
    r"^[é名😀]+.$",
    r"^\S+@\w+\.(com|org)$",
    r"^id_",
    r"\.json$",
    r"[0-9a-f]{4}",
    r"^(?:a?){3}(b*)*\x41\u00e9?$",
]
FORMATS = ["date", "time", "date-time", "duration", "email", "ipv4", "ipv6", "uuid", "uri"]
VALUES = [None, True, 0, -3, 2.5, "", "x", 'q"\n', "é😀", [1, "b"], {"title": 1}, {"title": 2}]


class _Maker:
    def __init__(self, seed: int) -> None:
        self.dice = random.Random(seed)
        self.definitions: dict[str, Schema] = {}

    def bounds(self, low: str, high: str, least: int, most: int) -> Schema:
        first, last = sorted(self.dice.randint(least, most) for _ in range(2))
        return self.dice.choice([{low: first}, {high: last}, {low: first, high: last}])

    def string(self) -> Schema:
        limits: list[Schema] = [
            {},
            self.bounds("minLength", "maxLength", 0, 12),
            {"maxLength": self.dice.choice([1, 40, 300])},
            {"pattern": self.dice.choice(PATTERNS)},
            {"pattern": r"^[a-z]\w*$", "minLength": 3, "maxLength": 6},
            {"format": self.dice.choice(FORMATS)},
        ]
        return {"type": "string", **self.dice.choice(limits)}

    def number(self) -> Schema:
        scale = self.dice.choice([1, 1, 0.37, 0.001, 1000])
        low = self.dice.randint(-200, 200) * scale
        high = low + self.dice.randint(3, 300) * scale
        whole = high - low >= 3 and self.dice.random() < 0.5
        schema: Schema = {"type": "integer" if whole else "number"}
        for keywords, value in (
            ("minimum exclusiveMinimum", low),
            ("maximum exclusiveMaximum", high),
        ):
            if self.dice.random() < 0.7:
                schema[self.dice.choice(keywords.split())] = value
        if whole and len(schema) == 3 and 20 < high - low < 1000 and self.dice.random() < 0.4:
            schema["multipleOf"] = self.dice.randint(2, 9)
        return schema

    def array(self, depth: int) -> Schema:
        schema: Schema = {"type": "array", "items": self.value(depth)}
        if self.dice.random() < 0.3:
            schema["prefixItems"] = [self.value(depth) for _ in range(self.dice.randint(1, 3))]
            if self.dice.random() < 0.5:
                return schema | {"items": False}
        return schema | self.bounds("minItems", "maxItems", 0, 3)

    def object(self, depth: int) -> Schema:
        names = self.dice.sample(NAMES, self.dice.randint(0, 4))
        schema: Schema = {
            "type": "object",
            "properties": {name: self.value(depth) for name in names},
            "required": [name for name in names if self.dice.random() < 0.6],
        }
        more: list[Schema] = [
            {},
            {"additionalProperties": False},
            {"additionalProperties": self.value(0)},
            {"required": [*schema["required"], "unnamed"]},
        ]
        if not names:
            keys = {"pattern": "^k[0-9]$"}
            more.append({"propertyNames": keys, "minProperties": 1, "maxProperties": 2})
        return schema | self.dice.choice(more)

    def reference(self, depth: int) -> Schema:
        name = f"d{len(self.definitions)}"
        link = {"$ref": f"#/$defs/{name}"}
        target = self.definitions[name] = {"type": "object", "required": ["n"]}
        after = {"anyOf": [link, {"type": "null"}]}
        target["properties"] = {"n": {"type": "integer"}, "v": self.value(depth), "next": after}
        return link | self.dice.choice([{}, {"properties": {"n": {"minimum": 5, "maximum": 7}}}])

    def union(self, depth: int) -> Schema:
        def tagged(tag: str) -> Schema:
            properties = {"kind": {"const": tag}, "v": self.value(depth)}
            return {"type": "object", "properties": properties, "required": ["kind"]}

        ways: list[Schema] = [
            {"anyOf": [self.value(depth), self.value(depth)]},
            {"oneOf": [tagged("cat"), tagged("dog"), self.string()]},
            {"allOf": [tagged("cat"), {"properties": {"w": self.number()}, "required": ["w"]}]},
            {
                "type": "string",
                "maxLength": 4,
                "anyOf": [{"minLength": 3}, {"enum": ["", "longer"]}],
            },
        ]
        return self.dice.choice(ways)

    def value(self, depth: int) -> Schema:
        if depth > 0 and self.dice.random() < 0.7:
            kinds = [self.array, self.object, self.object, self.reference, self.union]
            return self.dice.choice(kinds)(depth - 1)
        scalars: list[Schema] = [
            *(self.string() for _ in range(3)),
            *(self.number() for _ in range(3)),
            {"type": self.dice.sample(["null", "boolean", "integer", "string"], 2)},
            {"enum": self.dice.sample(VALUES, 3)},
            {"enum": VALUES, "type": "number", "minimum": 0},
            {"const": self.dice.choice(VALUES)},
        ]
        return self.dice.choice(scalars)


def random_schema(seed: int) -> Schema:
    maker = _Maker(seed)
    return maker.value(2) | {"$defs": maker.definitions}


def byte_token(character: str) -> str:
    """Its id in a synthetic model, as a key of logit_bias."""
    return str(1 + ord(character))


# Left alone, random weights would hardly ever end a string, a list or a number.
ENDING_BIAS = {byte_token('"'): 7, "0": 3} | {byte_token(each): 3 for each in ",]}"}
