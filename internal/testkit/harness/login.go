package harness

import (
	"net/http"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Login is what a browser holds.
type Login struct {
	Login  thread.Login
	Key    string
	Cookie *http.Cookie
}

// NewCode makes a login link, and returns its code.
func (c *Client) NewCode() string {
	c.T.Helper()
	return As[thread.LoginLink](c.Post("/v1/login-links", ""), http.StatusCreated).Code
}

// Redeem does with a link's code what the console does.
func (c *Client) Redeem(code string, headers ...string) Response {
	return c.Post("/v1/logins", `{"code":"`+code+`"}`, append(headers, "Authorization", "")...)
}

// LogIn follows a new link.
func (c *Client) LogIn(headers ...string) Login { return c.LogInBy(c.NewCode(), headers...) }

// LogInBy follows a link.
func (c *Client) LogInBy(code string, headers ...string) Login {
	c.T.Helper()
	answer := c.Redeem(code, headers...)
	l := As[Login](answer, http.StatusCreated)
	var err error
	l.Cookie, err = http.ParseSetCookie(answer.Header.Get("Set-Cookie"))
	Check(c.T, err)
	return l
}

// Headers make a request the login's.
func (l Login) Headers(more ...string) []string {
	cookie := l.Cookie.Name + "=" + l.Cookie.Value
	return append([]string{"Authorization", "", "Holdfast-Login", l.Key, "Cookie", cookie}, more...)
}

// Status is that of a read by the login.
func (l Login) Status(c *Client, more ...string) int {
	return c.Do(http.MethodGet, "/v1/threads", "", l.Headers(more...)...).Status
}
