package config

import (
	"cmp"
	"maps"
	"slices"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/thread"
)

// JWT says which of a product's own tokens are let in, and as whom.
type JWT struct {
	Issuer, Audience string
	// KeysURL is empty if the issuer's discovery document has it.
	KeysURL string
	// The owner is OwnerPrefix and then the value of OwnerClaim.
	OwnerClaim, OwnerPrefix string
	// Profile is for a user whose ProfileClaim has no value that Profiles lists.
	Profile, ProfileClaim string
	Profiles              []Mapping
	// Roles are over the token's own owner, and Staff over all. With no Roles, all but the staff are users.
	RoleClaim    string
	Roles, Staff []Mapping
}

// Mapping says what one value of a claim means. A list of them is in the order of the file.
type Mapping struct{ Value, Means string }

// readJWTs returns the entries in the order of their names.
func readJWTs(v *value, profiles map[string]decide.Profile) (all []JWT) {
	prefixes := map[string]string{}
	names := lists.Union(slices.Collect(maps.Keys(profiles)), []string{thread.DefaultProfile})
	found := entries(v, "shop", func(t *value) JWT {
		entry := readJWT(t, names)
		if other, used := prefixes[entry.OwnerPrefix]; used && other != entry.Issuer && !t.has("owner_prefix") {
			t.fail("could name the owners of another issuer",
				`add owner_prefix = "partner:", or owner_prefix = "" if the two have the same customers`)
		}
		prefixes[entry.OwnerPrefix] = entry.Issuer
		return entry
	})
	for _, name := range slices.Sorted(maps.Keys(found)) {
		all = append(all, found[name])
	}
	return all
}

func readJWT(t *value, profiles []string) JWT {
	const example = "https://login.example.com/"
	profile := func(v *value) string { return choice(v, profiles...) }
	entry := JWT{
		Issuer: t.get("issuer").text(example), Audience: t.get("audience").text("holdfast"),
		KeysURL:     t.get("jwks_url").webURL(example + "jwks.json"),
		OwnerClaim:  cmp.Or(t.get("owner_claim").text("org_id"), "sub"),
		OwnerPrefix: t.get("owner_prefix").literal("partner:", "\x00\r\n"),

		Profile: profile(t.get("profile")), ProfileClaim: t.get("profile_claim").text("plan"),
		Profiles: readMappings(t.section("profiles", `{ paid = "pro" }`), profile),

		RoleClaim: t.get("role_claim").text("roles"),
		Roles: readMappings(t.section("roles", `{ member = "user" }`), func(v *value) string {
			return string(choice(v, thread.TokenUser, thread.TokenApprover, thread.TokenViewer))
		}),
		Staff: readMappings(t.section("staff", `{ support = "approver" }`), func(v *value) string {
			return string(choice(v, thread.TokenApprover, thread.TokenViewer))
		}),
	}
	switch {
	case entry.Issuer == "":
		t.fail("has no issuer", `add the tokens' iss, as in issuer = "`+example+`"`)
	case entry.Audience == "":
		t.fail("has no audience", `add the tokens' aud, or one that was made for any other service would be let in`)
	case t.has("profile_claim") != (entry.Profiles != nil):
		t.fail("needs both of profile_claim and profiles, or neither",
			`write profile_claim = "plan" and profiles = { paid = "pro" }`)
	case t.has("role_claim") != (entry.Roles != nil || entry.Staff != nil), t.has("roles") && entry.Roles == nil:
		t.fail("needs role_claim together with roles or staff, which list its values",
			`write role_claim = "roles" and staff = { support = "approver" }`)
	case entry.KeysURL == "":
		t.get("issuer").webURL(example)
	}
	return entry
}

func readMappings(t *value, read func(*value) string) (all []Mapping) {
	for _, key := range t.keys() {
		all = append(all, Mapping{key, read(t.get(key))})
	}
	return all
}
