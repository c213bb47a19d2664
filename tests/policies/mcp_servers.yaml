# The tools of the servers that have ready manifests, with their parameters.

# As mcp-server-git 2026.10.19 lists them.
git:
  git_status: [repo_path]
  git_diff_unstaged: [repo_path, context_lines]
  git_diff_staged: [repo_path, context_lines]
  git_diff: [repo_path, target, context_lines]
  git_commit: [repo_path, message]
  git_add: [repo_path, files]
  git_reset: [repo_path]
  git_log: [repo_path, max_count, start_timestamp, end_timestamp]
  git_create_branch: [repo_path, branch_name, base_branch]
  git_checkout: [repo_path, branch_name]
  git_show: [repo_path, revision]
  git_branch: [repo_path, branch_type, contains, not_contains]

# As mcp-server-fetch 2026.10.24 lists them.
fetch:
  fetch: [url, max_length, start_index, raw]

# From the documentation of @modelcontextprotocol/server-filesystem.
filesystem:
  read_file: [path, tail, head]
  read_text_file: [path, tail, head]
  read_media_file: [path]
  read_multiple_files: [paths]
  write_file: [path, content]
  edit_file: [path, edits, dryRun]
  create_directory: [path]
  list_directory: [path]
  list_directory_with_sizes: [path, sortBy]
  directory_tree: [path, excludePatterns]
  move_file: [source, destination]
  search_files: [path, pattern, excludePatterns]
  get_file_info: [path]
  list_allowed_directories: []
