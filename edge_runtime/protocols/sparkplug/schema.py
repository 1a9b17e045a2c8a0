"""The protobuf messages of Sparkplug B, declared here so that no compiler is needed.

Only the fields that Liftwatch uses are listed; protobuf skips the others. Metrics are declared as
bytes, which is the same on the wire, so that they can be counted before any is parsed.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_SCALARS = (
    ("int_value", "uint32"),
    ("long_value", "uint64"),
    ("float_value", "float"),
    ("double_value", "double"),
    ("boolean_value", "bool"),
    ("string_value", "string"),
)


def _values(first: int) -> dict[int, tuple[str, str]]:
    return dict(enumerate(_SCALARS, first))


# A type that ends in * is repeated. Fields named ..._value form the oneof `value`.
_MESSAGES: dict[str, dict[int, tuple[str, str]]] = {
    "Payload": {
        1: ("timestamp", "uint64"),
        2: ("metrics", "bytes*"),
        3: ("seq", "uint64"),
        4: ("uuid", "string"),
        5: ("body", "bytes"),
    },
    "Metric": {
        1: ("name", "string"),
        2: ("alias", "uint64"),
        3: ("timestamp", "uint64"),
        4: ("datatype", "uint32"),
        5: ("is_historical", "bool"),
        7: ("is_null", "bool"),
        9: ("properties", "PropertySet"),
        **_values(10),
        16: ("bytes_value", "bytes"),
        17: ("dataset_value", "DataSet"),
        18: ("template_value", "Template"),
    },
    "Template": {2: ("metrics", "bytes*"), 5: ("is_definition", "bool")},
    "DataSet": {2: ("columns", "string*"), 3: ("types", "uint32*"), 4: ("rows", "bytes*")},
    "Row": {1: ("elements", "Cell*")},
    "Cell": _values(1),
    "PropertySet": {1: ("keys", "string*"), 2: ("values", "bytes*")},
    "Property": _values(3),
}


def _build() -> dict[str, Any]:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto", syntax="proto2")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (field_name, declared) in fields.items():
            kind = declared.rstrip("*")
            label = kinds.LABEL_OPTIONAL if kind == declared else kinds.LABEL_REPEATED
            field = message.field.add(name=field_name, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
            if field_name.endswith("_value"):
                field.oneof_index = 0
                if not message.oneof_decl:
                    message.oneof_decl.add(name="value")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {n: message_factory.GetMessageClass(pool.FindMessageTypeByName(n)) for n in _MESSAGES}


_CLASSES = _build()
Payload = _CLASSES["Payload"]
Metric = _CLASSES["Metric"]
Row = _CLASSES["Row"]
Property = _CLASSES["Property"]
