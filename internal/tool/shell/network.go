package shell

import (
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/tool"
)

const (
	hostAdvice = `If the task requires it, call bash again with needs: {"hosts": ["NAME"]}, which asks the user.`
	// wholeAdvice is for ssh and the like, which take no proxy.
	wholeAdvice = `For a port of this machine, call bash again with needs: {"hosts": ["localhost:PORT"]}, and for ` +
		`the whole network with ["*"]. Either asks the user.`
)

// tellRefused names the hosts that a command's proxy has refused, which come one to a line. They end the
// output, since many a program names none, and every client shows that.
func tellRefused(result *tool.Result, lines string) {
	hosts := strings.ReplaceAll(strings.TrimSpace(lines), "\n", ", ")
	result.SandboxDenial = "The sandbox refused to connect to " + hosts + "."
	line := "\n[" + result.SandboxDenial + "]\n"
	if result.Output += line; result.Uncut != "" {
		result.Uncut += line
	}
}

// offlineNote explains a connection that failed without having asked the proxy.
func offlineNote(scope tool.Scope, action policy.Action) string {
	if len(scope.Reach(action.Needs.Hosts...)) == 0 {
		return "The network is off. " + adviseHosts(scope, hostAdvice)
	}
	return "Commands reach only the allowed hosts, and only through the proxy in $HTTPS_PROXY, if that is set. " +
		adviseHosts(scope, wholeAdvice)
}

// adviseHosts names the user's flag for hosts, where the model cannot ask.
func adviseHosts(scope tool.Scope, advice string) string {
	return strings.Replace(scope.Advise(advice), "--grant", "--network", 1)
}
