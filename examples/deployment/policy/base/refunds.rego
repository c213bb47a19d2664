package kraal

deny contains {"rule": "refund-cap", "message": "No refund is over 500.", "argument": "amount"} if {
	input.tool == "refund"
	input.args.amount > 500
}
