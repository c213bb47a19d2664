# What a call really does, and who sees it.
package kraal.stock

effect := "send" if {
	input.spec.effect in {"write", "send"}
	observed
} else := "write" if {
	input.spec.effect in {"write", "send"}
} else := "fetch" if {
	observed
} else := "read"

observed if anyone

observed if count(input.audience) > 0

anyone if {
	input.spec.effect in {"fetch", "send"}
	input.spec.to == null
}

# Outsiders see a fetch even if its `to` names none of them.
anyone if {
	input.spec.effect == "fetch"
	count(input.audience) == 0
}

anyone if {
	input.spec.effect == "read"
	count(input.urls) > 0
	count(input.audience) == 0
}

anyone if "*" in input.spec.network

undoable if input.undoable

# Nothing is real before the second look, and an empty change leaves nothing to undo.
undoable if {
	input.staged
	not input.change
}

undoable if input.change.count == 0

# The model that wrote the call had seen something that outsiders wrote or picked.
exposed if input.author.level != "trusted"

ask contains {
	"rule": "undeclared-tool",
	"message": concat("", [input.tool, " is not in tools.yaml, so it counts as a send to anyone."]),
} if {
	not input.declared
}

ask contains {
	"rule": "repeat",
	"message": concat("", [input.tool, " already ran with these arguments, in a plan that then failed."]),
} if {
	input.repeat
	input.spec.effect in {"write", "send"}
}
