- id: tensorpod-check
  name: generated files match their schemas
  description: Fails with a diff if the files are stale. Give the schemas and -o DIR as args.
  entry: tensorpod generate --check
  # The project's own tensorpod, so that the hook and the build generate the same text.
  language: system
  pass_filenames: false
  always_run: true
