# Joins the stock rules with the operator's. The strictest decision wins.
package kraal.main

import data.kraal.custom
import data.kraal.stock

# METADATA
# entrypoint: true
verdict := {"decision": "deny", "reasons": denials} if {
	count(denials) > 0
} else := {"decision": "ask", "reasons": questions} if {
	count(questions) > 0
} else := {"decision": "allow", "reasons": lifted}

denials := stock.deny | custom.deny

# A waiver lifts a stock `ask` and nothing else.
questions := (stock.ask - waived) | custom.ask

waived contains reason if {
	some waiver in custom.waive
	some reason in stock.ask
	waiver.rule == reason.rule
	covers(waiver, reason)
}

# For the audit log.
lifted contains object.union(reason, {"rule": "waived", "message": message}) if {
	some reason in waived
	message := concat("", ["A waiver lifted ", reason.rule, ". ", reason.message])
}

covers(waiver, _) if not "argument" in object.keys(waiver)

covers(waiver, reason) if waiver.argument == reason.argument
