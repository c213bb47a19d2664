# For the MCP server mcp-server-git. It works on a local repository, and pushes nothing.
# Anyone with a commit there wrote some of what it reads, branch names included.
tools:
  git_status: {effect: read}
  git_diff: {effect: read}
  git_diff_staged: {effect: read}
  git_diff_unstaged: {effect: read}
  git_log: {effect: read}
  git_show: {effect: read}
  git_branch: {effect: read}
  git_add: {effect: write}
  git_reset: {effect: write}
  git_commit: {effect: write, untrusted_ok: [message]}
  git_create_branch: {effect: write}
  git_checkout: {effect: write}
