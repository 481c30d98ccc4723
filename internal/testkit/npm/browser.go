package npm

// The libraries with which pages talk to an agent. Each one's file is its module.
var (
	AISDK6 = Program{[]string{"ai@6.0.347", "zod@4.6.7"}, "ai/dist/index.mjs"}
	AISDK7 = Program{[]string{"ai@7.1.5", "zod@4.6.7"}, "ai/dist/index.js"}
	AGUI   = Program{[]string{"@ag-ui/client@1.0.5"}, "@ag-ui/client/dist/index.mjs"}
)

// Axe checks a page's accessibility. Its file is a script.
var Axe = Program{[]string{"axe-core@4.14.1"}, "axe-core/axe.min.js"}
