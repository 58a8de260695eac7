"""Bytes or rows in; keys, times and numbers out, and a reason for each rejected record.

`plan` says which fields to read. Each format turns its records into a `table.Table` of those, and
`extract` makes events of any table. A new format goes:

- for topics: in a module beside `json_table`, as a `table.Decoder` that `decoders` chooses, and
  gives to `init` as JSON. Name it in `config.input`, whose check says which need a registry.
  One whose schemas are in a Schema Registry goes in `registry/`.
- for files: in `stream_detector.files`, as a reader that `files.reading` chooses by content.
"""
