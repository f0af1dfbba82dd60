package cluster

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/ipgate/ipgate/internal/reservation"
)

// ParseAddress reads an address as a log, an allowlist or kubectl shows it, and
// returns the one by which the ledger knows its reservation. The result is the
// zero Addr, with no error, for text that could be a node's name instead.
func ParseAddress(text string) (netip.Addr, error) {
	text = strings.TrimSpace(text)
	ip, err := netip.ParseAddr(strings.Trim(text, "[]"))
	if withPort, portErr := netip.ParseAddrPort(text); portErr == nil {
		ip, err = withPort.Addr(), nil
	}
	if prefix, prefixErr := netip.ParsePrefix(text); prefixErr == nil && prefix.Bits() >= reservation.Range(prefix.Addr()).Bits() {
		ip, err = prefix.Addr(), nil
	}
	if dashed, dashErr := netip.ParseAddr(strings.ReplaceAll(text, "-", ":")); dashErr == nil && dashed.StringExpanded() == strings.ReplaceAll(text, "-", ":") {
		ip, err = dashed, nil
	}
	switch {
	case err == nil:
		return reservation.Range(ip.Unmap()).Addr(), nil
	case strings.ContainsAny(text, ":/") || strings.Trim(text, "0123456789.") == "":
		return netip.Addr{}, fmt.Errorf("%q is not one IP address, such as 203.0.113.7", text)
	}
	return netip.Addr{}, nil
}
