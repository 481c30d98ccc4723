// Openapi prints the OpenAPI document that a daemon of this source would serve.
package main

import (
	"log"
	"os"

	"github.com/holdfast-runtime/holdfast/internal/api/rest"
)

func main() {
	document, err := rest.OpenAPI()
	if err == nil {
		_, err = os.Stdout.Write(document)
	}
	if err != nil {
		log.Fatal(err)
	}
}
