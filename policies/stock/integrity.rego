# Outsiders steer a write, send or fetch only where the manifest opts in.
package kraal.stock

ask contains {
	"rule": concat("", [label.level, "-argument"]),
	"message": concat("", ["Outsiders may have ", verb, " `", name, "` of ", input.tool, "."]),
	"argument": name,
	"label": ["labels", name],
} if {
	effect != "read"
	not judged_by_author
	some name, label in input.labels
	verb := {"untrusted": "written", "selected": "picked"}[label.level]
	not accepted(name, label.level)
}

ask contains {
	"rule": "untrusted-link",
	"message": concat("", ["Outsiders may have put a link in `", name, "` of ", input.tool, "."]),
	"argument": name,
	"label": ["labels", name],
} if {
	observed
	some name in input.linked
}

# In track mode an argument's label only repeats the author's.
judged_by_author if {
	input.mode == "track"
	exposed
}

accepted(name, _) if name in input.spec.untrusted_ok

accepted(name, "selected") if name in input.spec.selected_ok

accepted(name, _) if name in granted_arguments

# Outsiders chose only among a few values that the plan foresaw. The plan must be the user's.
accepted(name, _) if {
	name in input.bits.arguments
	input.bits.drawn <= input.bits.accepted
	not exposed
}

# Arguments that name only destinations which the user approved for the session. The id behind a
# resolver does not count: it picks an object as well as an audience.
granted_arguments contains recipient.via if {
	some recipient in input.audience
	recipient.via in recipient.arguments
	not recipient.via in ungranted
}

ungranted contains recipient.via if {
	some recipient in input.audience
	not recipient.name in input.granted
}

ask contains {
	"rule": "untrusted-author",
	"message": concat("", ["The model had seen untrusted data when it wrote `", name, "` of ", input.tool, "."]),
	"argument": name,
	"label": ["author"],
} if {
	may_be_hijacked
	some name in unvouched
}

ask contains {
	"rule": "untrusted-author",
	"message": concat("", ["The model had seen untrusted data when it chose to call ", input.tool, "."]),
	"label": ["author"],
} if {
	may_be_hijacked
	count(unvouched) == 0
	not input.spec.typed_ok
	count(input.found) == 0
	not wholly_granted
}

may_be_hijacked if {
	exposed
	effect != "read"
	not contained
}

contained if {
	effect == "write"
	undoable
}

unvouched contains name if {
	some name, _ in input.labels
	not name in input.spec.untrusted_ok
	not name in granted_arguments
	not typed(name)
	not found(name)
}

found(name) if {
	name in input.found
	not picks_audience(name)
}

# A steered model may pick who gets the user's words, and not also write them.
found(name) if {
	name in input.found
	every other, _ in input.labels {
		other in array.concat(input.typed, input.found)
	}
}

picks_audience(name) if {
	some recipient in input.audience
	name in recipient.arguments
}

typed(name) if {
	input.spec.typed_ok
	name in input.typed
}

wholly_granted if {
	not anyone
	count(input.audience) > 0
	count(ungranted) == 0
}
