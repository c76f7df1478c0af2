"""V2's protobuf messages.

They are built in a pool of their own. Generated stubs would claim the package `inference` for the
whole process, and so clash with tritonclient's, KServe's or MLServer's.
"""

from types import SimpleNamespace
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Fields are numbered from 1 in the order given; * marks a repeated one. On the wire, a map is a
# repeated key and value, and messages with the same fields are interchangeable.
_MESSAGES = {
    "Flag": "value:bool",
    "Named": "name:string version:string",
    "Server": "name:string version:string extensions:*string",
    "TensorType": "name:string datatype:string shape:*int64",
    "Model": "name:string versions:*string platform:string inputs:*TensorType outputs:*TensorType",
    "Choice": "bool:bool int64:int64 string:string double:double uint64:uint64",
    "Parameter": "key:string value:Choice",
    "Contents": "bool:*bool int:*int32 int64:*int64 uint:*uint32 uint64:*uint64 fp32:*float "
    "fp64:*double bytes:*bytes",
    "Tensor": "name:string datatype:string shape:*int64 parameters:*Parameter contents:Contents",
    "Wanted": "name:string parameters:*Parameter",
    "Request": "model_name:string model_version:string id:string parameters:*Parameter "
    "inputs:*Tensor outputs:*Wanted raw:*bytes",
    "Response": "model_name:string model_version:string id:string parameters:*Parameter "
    "outputs:*Tensor raw:*bytes",
}


def _build() -> Any:
    kinds: Any = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="v2.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        if name == "Choice":
            message.oneof_decl.add(name="choice")
        for number, text in enumerate(fields.split(), 1):
            field_name, kind = text.replace("*", "").split(":")
            label = kinds.LABEL_REPEATED if "*" in text else kinds.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
            if name == "Choice":
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    types = pool.AddSerializedFile(file.SerializeToString()).message_types_by_name
    return SimpleNamespace(**{n: message_factory.GetMessageClass(t) for n, t in types.items()})


messages = _build()
