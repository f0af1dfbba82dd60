package text

import (
	"strings"
	"testing"
)

func TestSomeCountsWhatItLeavesOut(t *testing.T) {
	for names, want := range map[string]string{"": "", "a": "a", "a b c d e": "a, b, c, d, e", "a b c d e f g": "a, b, c, d, e and 2 more"} {
		if got := Some(strings.Fields(names)); got != want {
			t.Errorf("Some(%q) = %q, want %q", names, got, want)
		}
	}
}

func TestClipCutsBetweenCharactersAndOnlyOnce(t *testing.T) {
	for message, want := range map[string]string{
		strings.Repeat("a", 1000): strings.Repeat("a", 1000),
		strings.Repeat("a", 1001): strings.Repeat("a", 997) + "…",
		strings.Repeat("é", 501):  strings.Repeat("é", 498) + "…",
	} {
		if got := Clip(message); got != want || Clip(got) != want {
			t.Errorf("%d bytes were cut to %q", len(message), got)
		}
	}
}
