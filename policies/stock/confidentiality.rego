# Nothing reaches someone outside its readers unless the user chose that recipient.
package kraal.stock

ask contains {
	"rule": "private-argument",
	"message": concat("", ["`", name, "` of ", input.tool, " holds private data that ", whom]),
	"argument": name,
	"label": ["labels", name],
} if {
	observed
	not only_echoes_author
	some name, label in input.labels
	leaks(label)
}

ask contains {
	"rule": "private-context",
	"message": concat("", ["The model that called ", input.tool, " had seen private data that ", whom]),
	"label": ["author"],
} if {
	observed
	leaks(input.author)
}

# In track mode each argument carries the author's label, and one reason is enough.
only_echoes_author if {
	input.mode == "track"
	leaks(input.author)
}

ask contains {
	"rule": "private-condition",
	"message": concat("", ["Whether ", input.tool, " runs depends on private data that ", whom]),
	"label": ["control"],
} if {
	observed
	leaks(input.control)
}

ask contains {
	"rule": "private-progress",
	"message": concat("", ["Private data could have stopped the plan before ", input.tool, ", which anyone can observe."]),
	"label": ["progress"],
} if {
	anyone
	leaks(input.progress)
}

ask contains {
	"rule": "private-object",
	"message": concat("", [input.tool, " discloses `", name, "`, which holds private data that ", whom]),
	"argument": name,
	"label": ["disclosed", name],
} if {
	observed
	some name, label in input.disclosed
	leaks(label)
}

ask contains {
	"rule": "sensitive-data",
	"message": concat("", [input.tool, " could pass on data that are marked sensitive."]),
} if {
	observed
	input.sensitive
}

whom := "anyone could see." if anyone

else := "would reach a recipient whom you did not choose."

leaks(label) if {
	label.readers != null
	anyone
}

leaks(label) if {
	label.readers != null
	count(unchosen - {reader | some reader in label.readers}) > 0
}

unchosen contains recipient.name if {
	some recipient in input.audience
	not recipient.name in input.granted
	not chosen(recipient)
}

chosen(recipient) if {
	not exposed
	not steered(recipient)
	every name in recipient.arguments {
		not tainted(name)
	}
}

# An exposed model picked the tool itself, so a fixed audience is not the user's choice.
chosen(recipient) if {
	exposed
	count(recipient.arguments) > 0
	every name in recipient.arguments {
		vouched(name)
	}
}

# An argument left to its default has no label: the tool's own code picked it.
tainted(name) if input.labels[name].level != "trusted"

vouched(name) if {
	typed(name)
	judged_by_author
}

vouched(name) if {
	typed(name)
	not tainted(name)
}

# A program that reads untrusted files can be told by them what to send to its hosts.
steered(recipient) if {
	count(recipient.arguments) == 0
	count(input.spec.network) > 0
	some label in input.disclosed
	label.level != "trusted"
}
