package filter

import (
	"flag"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/ipgate/ipgate/api/v1alpha1"
	"github.com/ipgate/ipgate/cli/migrate/internal/match"
)

func TestMain(m *testing.M) {
	// Defaults only: the command line is parsed later, and wins.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "2000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

type parser func(string) (match.Selector, error)

var exact = []struct {
	parse        parser
	filter, want string
}{
	{Compute, "labels.kubeip=reserved;labels.env=prod", "matchLabels: {kubeip: reserved, env: prod}"},
	{Compute, ` labels.a = "x-1" ; (labels.b='y');`, "matchLabels: {a: x-1, b: 'y'}"},
	{Compute, "(labels.a=x) (labels.b=z) AND status=RESERVED", "matchLabels: {a: x, b: z}"},
	{Compute, "labels.a=z OR labels.a=x", "matchExpressions: [{key: a, operator: In, values: [x, z]}]"},
	{Compute, "labels.a:*;-labels.a-b:*", "matchExpressions: [{key: a, operator: Exists}, {key: a-b, operator: DoesNotExist}]"},
	{Compute, "NOT labels.a=x", "matchExpressions: [{key: a, operator: NotIn, values: [x]}]"},
	{Compute, "labels.a!=x;labels.a:*", "matchExpressions: [{key: a, operator: Exists}, {key: a, operator: NotIn, values: [x]}]"},
	{Compute, `address=203.0.113.7 OR address="203.0.113.8"`, "ips: [203.0.113.7, 203.0.113.8]"},
	{EC2, "Name=tag:env,Values=dev;Name=tag:app,Values=b,a", "{matchLabels: {env: dev}, matchExpressions: [{key: app, operator: In, values: [a, b]}]}"},
	{EC2, "Name=tag:aws:cloudformation:stack-name,Values=Edge Nodes", "matchLabels: {'aws:cloudformation:stack-name': Edge Nodes}"},
	{EC2, "Name=tag-key,Values=kubeip", "matchExpressions: [{key: kubeip, operator: Exists}]"},
	{EC2, "Name=public-ip,Values=203.0.113.7", "ips: [203.0.113.7]"},
}

var inexact = []struct {
	parse        parser
	filter, want string
}{
	{Compute, "", "any free address"},
	{Compute, " ; ", "any free address"},
	{Compute, "status=RESERVED", "any free address"},
	{Compute, "labels.a:* OR -labels.a:*", "any free address"},
	{Compute, "labels.a=x OR labels.b=x", "more than one key"},
	{Compute, "NOT (labels.a=x labels.b=x)", "more than one key"},
	{Compute, "labels.a=x OR -labels.a:*", "either missing or"},
	{Compute, "labels.a=x OR labels.a=z AND labels.b=x", "mixes AND and OR"},
	{Compute, "labels.a=x;labels.a=z", "contradict"},
	{Compute, "labels.a!=x", "not documented"},
	{Compute, "labels.a=x*", "wildcards"},
	{Compute, "labels.a:x", "not with :"},
	{Compute, `labels.a:"*"`, "not with :"},
	{Compute, "labels.a>3", "not with >"},
	{Compute, "labels.a eq x.*", "regular expressions"},
	{Compute, "name=egress-1", "not by name"},
	{Compute, "labels.a=x;networkTier=PREMIUM", "not by networkTier"},
	{Compute, "labels.a=x,labels.b=z", "cannot be part of"},
	{Compute, "labels.a=Prod", "lower-case"},
	{Compute, `labels.a=""`, "1 to 63"},
	{Compute, "labels.a=x) OR (labels.b=x", "has no ("},
	{Compute, "(labels.a=x", "has no )"},
	{Compute, "labels.a", "expected a comparison"},
	{Compute, "-address=203.0.113.7", "none to leave out"},
	{Compute, "address=203.0.113.0/24", "not an IP address"},
	{Compute, strings.Repeat("(", maxBytes+1), "longer than"},
	{EC2, "", "any free address"},
	{EC2, "Name=tag:env,Values=prod-*", "wildcards"},
	{EC2, "Name=tag:env,Values=prod-?", "wildcards"},
	{EC2, "Name=tag-key,Values=a,b", "more than one key"},
	{EC2, "Name=allocation-id,Values=eipalloc-1", "not by allocation-id"},
	{EC2, "Name=tag:a,Values=x;Name=tag:a,Values=z", "named twice"},
	{EC2, "Name=tag:a,Values=x Name=tag:b,Values=z", "; between terms"},
	{EC2, "Name=tag:a,Values=", "empty"},
	{EC2, "Name=tag:,Values=x", "empty"},
	{EC2, "Name=tag:a,Values=" + strings.Repeat("x", 257), "up to 256"},
}

func TestExactFilters(t *testing.T) {
	for _, tc := range exact {
		var want v1alpha1.AddressSelector
		if err := yaml.UnmarshalStrict([]byte(tc.want), &want); err != nil {
			t.Fatal(err)
		}
		pool, err := poolOf(tc.parse, tc.filter)
		if diff := cmp.Diff(want, pool.Spec.Addresses); err != nil || diff != "" {
			t.Errorf("%q: error %v, difference (-want +got):\n%s", tc.filter, err, diff)
		}
	}
}

func TestInexactFiltersAreRefused(t *testing.T) {
	for _, tc := range inexact {
		if _, err := tc.parse(tc.filter); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%.80q: got error %v, want one with %q", tc.filter, err, tc.want)
		}
	}
}

func poolOf(parse parser, filter string) (*v1alpha1.AddressPool, error) {
	pool := &v1alpha1.AddressPool{}
	pool.Spec.AWS = &v1alpha1.AWS{Region: "eu-west-1"}
	pool.Spec.NodeSelector.MatchLabels = map[string]v1alpha1.LabelValue{"egress": "fixed"}
	s, err := parse(filter)
	if err == nil {
		pool.Spec.Addresses, err = s.Addresses()
	}
	return pool, err
}

var (
	someKeys   = []string{"a", "b-c"}
	someValues = []string{"x", "y-1", "z"}
	someIPs    = []string{"203.0.113.7", "203.0.113.8"}
)

type address struct {
	ip               string
	labels           map[string]string
	unequalIfMissing bool
}

// A sample is a filter's text and its meaning, built side by side with no parser.
type sample struct {
	text  string
	holds func(address) bool
}

func join(separator string, a, b sample) sample {
	return sample{a.text + separator + b.text, func(addr address) bool {
		if separator == " OR " {
			return a.holds(addr) || b.holds(addr)
		}
		return a.holds(addr) && b.holds(addr)
	}}
}

func pick(t *rapid.T, from ...string) string { return rapid.SampledFrom(from).Draw(t, "choice") }

func computeSample(t *rapid.T, depth int) sample {
	forms := []string{"=", "=", "!=", ":*", "address", "not", " OR ", " OR ", " AND ", " "}
	if depth == 0 {
		forms = forms[:5]
	}
	operand := func() sample {
		s := computeSample(t, depth-1)
		return sample{"(" + s.text + ")", s.holds}
	}
	key, value, quote := pick(t, someKeys...), pick(t, someValues...), pick(t, "", `"`, "'")
	switch form := pick(t, forms...); form {
	case "=":
		return sample{"labels." + key + pick(t, "=", " = ") + quote + value + quote, func(a address) bool { return a.labels[key] == value }}
	case "!=":
		return sample{"labels." + key + "!=" + value, func(a address) bool {
			return a.labels[key] != value && (a.labels[key] != "" || a.unequalIfMissing)
		}}
	case ":*":
		return sample{"labels." + key + ":*", func(a address) bool { return a.labels[key] != "" }}
	case "address":
		ip := pick(t, someIPs...)
		return sample{"address=" + quote + ip + quote, func(a address) bool { return a.ip == ip }}
	case "not":
		s := operand()
		return sample{pick(t, "-", "NOT ") + s.text, func(a address) bool { return !s.holds(a) }}
	default:
		return join(form, operand(), operand())
	}
}

func ec2Sample(t *rapid.T) sample {
	several := func(from []string) []string { return rapid.SliceOfN(rapid.SampledFrom(from), 1, 2).Draw(t, "values") }
	term := func(name string, values []string, holds func(address, string) bool) sample {
		return sample{fmt.Sprintf("Name=%s,Values=%s", name, strings.Join(values, ",")), func(a address) bool {
			return slices.ContainsFunc(values, func(value string) bool { return holds(a, value) })
		}}
	}
	switch pick(t, "tag", "tag", "tag-key", "public-ip") {
	case "tag-key":
		return term("tag-key", several(someKeys), func(a address, key string) bool { return a.labels[key] != "" })
	case "public-ip":
		return term("public-ip", several(someIPs), func(a address, ip string) bool { return a.ip == ip })
	}
	key := pick(t, someKeys...)
	return term("tag:"+key, several(someValues), func(a address, value string) bool { return a.labels[key] == value })
}

// everyAddress covers all that a sample can tell apart.
func everyAddress() []address {
	var out []address
	values := append([]string{"", "other"}, someValues...)
	for _, ip := range append([]string{"203.0.113.99"}, someIPs...) {
		for i := range len(values) * len(values) {
			labels := map[string]string{}
			for k, value := range []string{values[i%len(values)], values[i/len(values)]} {
				if value != "" {
					labels[someKeys[k]] = value
				}
			}
			out = append(out, address{ip, labels, false}, address{ip, labels, true})
		}
	}
	return out
}

func TestATranslatedFilterSelectsWhatTheOriginalDoes(t *testing.T) {
	addresses := everyAddress()
	for name, tc := range map[string]struct {
		parse parser
		term  func(*rapid.T) sample
	}{
		"Compute Engine": {Compute, func(t *rapid.T) sample { return computeSample(t, 3) }},
		"EC2":            {EC2, ec2Sample},
	} {
		t.Run(name, func(t *testing.T) {
			var tried, translated int
			rapid.Check(t, func(t *rapid.T) {
				s := tc.term(t)
				for range rapid.IntRange(0, 2).Draw(t, "more terms") {
					s = join(";", s, tc.term(t))
				}
				tried++
				pool, err := poolOf(tc.parse, s.text)
				if err != nil {
					return
				}
				translated++
				for _, a := range addresses {
					if got := pool.SelectsAddress(netip.MustParseAddr(a.ip), a.labels); got != s.holds(a) {
						t.Fatalf("%q became %+v, which says %t of %+v", s.text, pool.Spec.Addresses, got, a)
					}
				}
			})
			if translated*5 < tried {
				t.Errorf("only %d of %d filters were translated, which proves little", translated, tried)
			}
		})
	}
}

func FuzzCompute(f *testing.F) { fuzz(f, Compute) }
func FuzzEC2(f *testing.F)     { fuzz(f, EC2) }

func fuzz(f *testing.F, parse parser) {
	for _, tc := range slices.Concat(exact, inexact) {
		f.Add(tc.filter[:min(len(tc.filter), 100)])
	}
	f.Fuzz(func(t *testing.T, filter string) {
		if _, err := parse(filter); err != nil {
			return
		}
		pool, err := poolOf(parse, filter)
		if err == nil {
			err = pool.Validate()
		}
		if err != nil {
			t.Fatalf("%q was accepted, but its pool is unusable: %v", filter, err)
		}
		terms := splitTerms(filter)
		slices.Reverse(terms)
		again, err := poolOf(parse, strings.Join(terms, ";"))
		if diff := cmp.Diff(pool, again); err != nil || diff != "" {
			t.Fatalf("%q means something else with its terms reversed: error %v, difference:\n%s", filter, err, diff)
		}
	})
}
