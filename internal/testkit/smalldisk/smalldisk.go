// Package smalldisk gives tests real file systems that they can fill up. It works only on Linux.
package smalldisk
