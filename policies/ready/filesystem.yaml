# For the MCP server @modelcontextprotocol/server-filesystem.
# It writes directly: Kraal sees no diff and has no undo, so no write is `typed_ok`.
tools:
  read_file: {effect: read}
  read_text_file: {effect: read}
  read_media_file: {effect: read}
  read_multiple_files: {effect: read}
  list_directory: {effect: read}
  list_directory_with_sizes: {effect: read}
  directory_tree: {effect: read}
  search_files: {effect: read}
  get_file_info: {effect: read}
  list_allowed_directories: {effect: read}
  write_file: {effect: write, untrusted_ok: [content]}
  edit_file: {effect: write}
  create_directory: {effect: write}
  move_file: {effect: write}
