package kraal

deny contains {"rule": "real-address", "message": "Staging mails test addresses only."} if {
	some recipient in input.audience
	not endswith(lower(recipient.name), "@test.example")
}
