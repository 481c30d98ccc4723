package hosts

import (
	"slices"
	"strings"
	"testing"
)

func TestEntriesHaveOneSpelling(t *testing.T) {
	got, err := Clean([]string{" Example.COM. ", "example.com", "*.Example.com:0443", "[::1]:80", "::ffff:10.0.0.1",
		"10.1.2.3/8", "[fd00::1]", "*", "Registries"})
	want := []string{"example.com", "*.example.com:443", "[::1]:80", "10.0.0.1", "10.0.0.0/8", "fd00::1", "*",
		"registries"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, bad := range []string{"", "https://a.test", "a.test/x", "a b", "u@a.test", "a.test:0", "a.test:", "a..test",
		"*a.test", "a.*.test", "*:80", "bücher.test", "2130706433", "0x7f.1", "127.1", "0x7f000001", "fe80::1%eth0",
		"a.test\x00.b.test", "\u212a.test", strings.Repeat("a.", 130) + "test"} {
		if _, err := Clean([]string{bad}); err == nil {
			t.Errorf("%q was taken", bad)
		}
	}
}

func TestAListAllowsItsHostsAndNoOther(t *testing.T) {
	for entry, c := range map[string]struct{ allows, refuses string }{
		"a.test":     {"a.test:1 A.TEST.:443", "b.a.test aa.test a.test.b *.a.test * 192.0.2.1"},
		"a.test:443": {"a.test:443", "a.test:80 a.test"},
		"*.a.test":   {"b.a.test c.b.a.test:1 *.b.a.test *.a.test", "a.test ba.test *.test * 192.0.2.1"},
		"10.0.0.0/8": {"10.1.2.3:80 10.1.0.0/16 [::ffff:10.0.0.1]:1", "11.0.0.1 10.0.0.0/7 a.test localhost"},
		"localhost":  {"localhost:1 127.0.0.1:1 [::1]:1", "10.0.0.1 0.0.0.0 a.localhost"},
		"127.0.0.1":  {"localhost:1", "127.0.0.2 ::1"},
		"registries": {"registries pypi.org:443 registry.npmjs.org", "github.com npmjs.org * registries.test"},
		"*": {"a.test registries * 192.0.2.1 2001:db8::1 64:ff9b::c000:201",
			"localhost 127.0.0.1 ::1 0.0.0.0 :: 0.1.2.3 10.0.0.1 172.16.0.1 192.168.0.1 169.254.169.254 fe80::1 " +
				"fd00::1 100.100.100.200 168.63.129.16 224.0.0.1 255.255.255.255 ::ffff:127.0.0.1 ::7f00:1 " +
				"64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1::"},
	} {
		refused := strings.Fields(c.refuses)
		if got := Lacking([]string{entry}, append(strings.Fields(c.allows), refused...)); !slices.Equal(got, refused) {
			t.Errorf("%s lacks %q, want %q", entry, got, refused)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a.test:1", "*.a.test", "[::1]:80", "10.0.0.0/8", "*", "::ffff:1.2.3.4"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		h, err := Parse(entry)
		if again, _ := Parse(h.String()); err == nil && (again != h || !(List{h}).Allows(h)) {
			t.Errorf("%q is %+v, and then %+v", entry, h, again)
		}
	})
}
