# Stands in for the operator's rules when there are none. Because these are rules, nobody can
# supply them by writing to an OPA server's data.
package kraal.custom

deny := set()

ask := set()

waive := set()
