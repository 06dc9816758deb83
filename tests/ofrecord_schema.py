from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def record_class():
    """OneFlow's schema, declared to the real protobuf."""
    Field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="record.proto", syntax="proto2")
    feature = descriptor_pb2.DescriptorProto(name="Feature")
    for number, kind in enumerate(["bytes", "float", "double", "int32", "int64"], 1):
        values = file.message_type.add(name=kind.title()).field.add(
            name="value", number=1, label=Field.LABEL_REPEATED, type=f"TYPE_{kind.upper()}"
        )
        if kind != "bytes":
            values.options.packed = True
        feature.field.add(name=f"{kind}_list", number=number, type_name=kind.title())
    file.message_type.append(feature)
    record = file.message_type.add(name="OFRecord")
    entry = record.nested_type.add(name="FeatureEntry", options={"map_entry": True})
    entry.field.add(name="key", number=1, type=Field.TYPE_STRING)
    entry.field.add(name="value", number=2, type_name="Feature")
    record.field.add(name="feature", number=1, label=Field.LABEL_REPEATED, type_name="FeatureEntry")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("OFRecord"))
