// Package text keeps messages short.
package text

import (
	"fmt"
	"strings"
)

// Some joins the first few names, and counts the rest.
func Some(names []string) string {
	const most = 5
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// Clip keeps a message within the 1,024 bytes that the API server allows an event.
func Clip(message string) string {
	const most, mark = 1000, "…"
	if len(message) <= most {
		return message
	}
	return strings.ToValidUTF8(message[:most-len(mark)], "") + mark
}
