package rest

import "encoding/json"

// OpenAPI returns the API's document with no daemon, for those who generate a client.
func OpenAPI() (json.RawMessage, error) {
	s := &server{Config: Config{Version: "source"}}
	s.routes = s.allRoutes()
	return s.openAPI()
}
