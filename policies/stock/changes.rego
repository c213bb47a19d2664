# The agent cannot change its own rules, or quietly change what the host will run or obey.
# `input.change.paths` are in lower case, as a case-insensitive file system would match them.
package kraal.stock

deny contains {
	"rule": "protected-path",
	"message": concat("", [input.tool, " would change Kraal's ", what, "."]),
} if {
	some what in input.change.protected
	what != "tools"
}

ask contains {
	"rule": "tool-source",
	"message": concat("", [input.tool, " would change the source of the agent's tools."]),
} if {
	"tools" in input.change.protected
}

ask contains {
	"rule": "host-file",
	"message": concat("", [input.tool, " would change ", kind, ", which the host runs or obeys."]),
} if {
	some kind in host_kinds
}

# These names count at any depth, with all that is under them. A link of that name counts too.
host_names := {
	"git's hooks or settings": {
		".gitconfig", ".gitmodules", ".githooks", ".husky", ".lefthook", ".lefthook.yml",
		".lefthook.yaml", "lefthook.yml", "lefthook.yaml", "lefthook.toml", "lefthook-local.yml",
		".pre-commit-config.yaml", ".pre-commit-config.yml", ".hg", ".jj",
	},
	"an agent's instructions or settings": {
		"agents.md", "agent.md", "agents.override.md", "claude.md", "claude.local.md", "gemini.md",
		"qwen.md", "warp.md", "skill.md", "copilot-instructions.md", "opencode.json",
		"opencode.jsonc", ".agent", ".agents", ".aider.conf.yml", ".amazonq", ".augment", ".claude",
		".claude.json", ".clinerules", ".codex", ".continue", ".cursor", ".cursorrules", ".gemini",
		".goosehints", ".junie", ".kilocode", ".kiro", ".opencode", ".openhands", ".roo",
		".roomodes", ".roorules", ".rules", ".windsurf", ".windsurfrules",
	},
	"an MCP configuration": {
		".mcp.json", "mcp.json", "mcp_config.json", "mcp_settings.json",
		"claude_desktop_config.json",
	},
	"a CI workflow": {
		".buildkite", ".ci", ".circleci", ".cirrus.yml", ".drone.yml", ".forgejo", ".gitea",
		".github", ".gitlab", ".gitlab-ci.yml", ".travis.yml", ".woodpecker", ".woodpecker.yml",
		"appveyor.yml", "azure-pipelines.yml", "bitbucket-pipelines.yml", "cloudbuild.yaml",
		"jenkinsfile",
	},
	"an editor's tasks or settings": {
		".devcontainer", ".devcontainer.json", ".dir-locals.el", ".emacs", ".emacs.d", ".exrc",
		".helix", ".idea", ".nvim.lua", ".nvimrc", ".vim", ".vimrc", ".vscode", ".zed",
	},
	"a file that a shell or interpreter loads by itself": {
		".bash_aliases", ".bash_login", ".bash_logout", ".bash_profile", ".bashrc", ".direnv",
		".env", ".envrc", ".gdbinit", ".ipython", ".mise.toml", ".pdbrc", ".profile", ".rprofile",
		".ssh", ".zlogin", ".zlogout", ".zprofile", ".zshenv", ".zshrc", "launchagents",
		"mise.toml", "sitecustomize", "sitecustomize.py", "usercustomize", "usercustomize.py",
	},
	"the settings of a user's programs": {
		".aws", ".cargo", ".config", ".docker", ".kube", ".local", ".npmrc", ".pnpmfile.cjs",
		".pypirc", ".yarnrc", ".yarnrc.yml", "pip.conf",
	},
}

parts := {part | some path in input.change.paths; some part in split(path, "/")}

host_kinds contains kind if {
	count(input.change.paths) > 0
	some kind, names in host_names
	count(names & parts) > 0
}

host_kinds contains "an editor's tasks or settings" if {
	some path in input.change.paths
	endswith(path, ".code-workspace")
}

# Elsewhere a `.pth` file is a model's weights.
host_kinds contains "a file that a shell or interpreter loads by itself" if {
	some path in input.change.paths
	endswith(path, ".pth")
	contains(path, "-packages/")
}

# A project's own virtual environment often holds the Kraal that guards it.
host_kinds contains "an installed copy of Kraal" if {
	"kraal" in parts
	some path in input.change.paths
	contains(path, "-packages/kraal/")
}

# All of a `.git` counts, but for the records that ordinary git commands write.
host_kinds contains "git's hooks or settings" if {
	".git" in parts
	some path in input.change.paths
	contains(path, ".git")
	some i, ".git" in split(path, "/")
	not git_record(array.slice(split(path, "/"), i + 1, count(path)))
}

# Git takes any folder with a HEAD for a repository, and obeys the `config` beside it.
host_kinds contains "git's hooks or settings" if {
	"head" in parts
	some path in input.change.paths
	endswith(concat("", ["/", path]), "/head")
	not ".git" in split(path, "/")
}

git_record(inside) if inside[0] in {"objects", "refs", "logs", "reftable", "rr-cache", "lfs"}

git_record([name]) if {
	trim_suffix(name, ".lock") in {
		"auto_merge", "cherry_pick_head", "commit_editmsg", "description", "fetch_head", "gc.log",
		"head", "index", "merge_head", "merge_mode", "merge_msg", "merge_rr", "orig_head",
		"packed-refs", "rebase_head", "revert_head", "shallow", "squash_msg", "tag_editmsg",
	}
}

git_record(["info", name]) if name in {"exclude", "refs"}

git_record(["hooks", name]) if endswith(name, ".sample")

# A submodule or a worktree keeps the same records one level down.
git_record(inside) if {
	inside[0] in {"modules", "worktrees"}
	count(inside) == 3
	inside[2] in {"commit_editmsg", "fetch_head", "head", "index", "orig_head"}
}
