// Package decide holds every rule about threads, turns, requests and
// operations. It does no I/O and reads no clock.
//
// The unit of state is a [Tree]: a root thread, its child agents, and whatever
// in them is unfinished. History is never loaded. [Begin] opens a [Tx] on a
// tree, the Tx's methods are the commands, and [Tx.End] returns the [Changes]
// that follow from them. The caller must commit those as one transaction
// before it tells anyone or acts on them. If a command fails, the caller drops
// the Tx and the tree with it.
//
// An engine acts on a turn through a [Step], which only the holder of the
// turn's current [Claim] can get.
package decide
