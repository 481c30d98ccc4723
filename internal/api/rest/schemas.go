package rest

import (
	_ "embed"
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/thread"
)

const schemaPrefix = "#/components/schemas/"

// enumsJSON has the constants of each string type of package thread, which
// reflection cannot list. `go test ./test/library -run Golden -update` writes it.
//
//go:embed enums.json
var enumsJSON []byte

// schemas says in JSON Schema what encoding/json does with Go types.
type schemas struct {
	named map[string]object
	enums map[string][]string
	texts descriptions
}

// envelope is the wire form of a [thread.Event], less its payload.
type envelope struct {
	// SchemaVersion is the version of this envelope.
	SchemaVersion int `json:"schema_version"`
	// Seq is the event's place in its thread's log, and the cursor to resume from.
	Seq thread.Seq `json:"seq"`
	// PreviousSeq is that of the event before this one in the stream. Any other value means that some were missed.
	PreviousSeq thread.Seq `json:"previous_seq"`
	// Event says what happened, and which payload there is.
	Event string `json:"event"`
	// Kind is the same as Event.
	Kind string `json:"kind"`
	// ThreadID names the thread in whose log it is.
	ThreadID thread.ID `json:"thread_id"`
	// TurnID names the turn that it is about, if any.
	TurnID *thread.TurnID `json:"turn_id"`
	// ItemID names the item that it is about, if any.
	ItemID *thread.ItemID `json:"item_id"`
	// Timestamp is when it happened.
	Timestamp time.Time `json:"timestamp"`
	// Payload has the particulars.
	Payload any `json:"payload"`
}

// limitEntry is a [thread.InboxEntry] of the kind that no snapshot lists.
type limitEntry struct {
	thread.Request
	thread.LimitAsk
}

// newSchemas begins with the types whose wire form is not what their fields say.
func newSchemas() schemas {
	s := schemas{map[string]object{}, rawjson.As[map[string][]string](enumsJSON), readDescriptions()}
	events := map[string]string{}
	for _, name := range s.enums["EventName"] {
		for word := range strings.FieldsFuncSeq(name+".event", func(r rune) bool { return r == '.' || r == '_' }) {
			events[name] += capitalized(word)
		}
		member := s.record(reflect.TypeFor[envelope]())
		narrow(member, "payload", s.of(reflect.TypeOf(thread.NewPayload(thread.EventName(name)))))
		s.named[events[name]] = member
	}
	s.addUnion("Event", events, "event", "kind")
	s.of(reflect.TypeFor[thread.Snapshot]()) // It has the three kinds of request.
	s.of(reflect.TypeFor[limitEntry]())
	s.addUnion("InboxEntry", map[string]string{
		string(thread.RequestApproval): "Approval", string(thread.RequestUserInput): "UserInput",
		string(thread.RequestToolCall): "ClientCall", string(thread.RequestLimit): "LimitEntry",
	}, "kind")
	// A thread's client tools come back whole, but a client need not send them so.
	s.named["ClientTool"]["required"] = []string{"name"}
	return s
}

// addUnion takes the members by the value that they have in some properties.
func (s schemas) addUnion(name string, members map[string]string, properties ...string) {
	var choices []object
	mapping := object{}
	for _, value := range slices.Sorted(maps.Keys(members)) {
		choices, mapping[value] = append(choices, ref(members[value])), schemaPrefix+members[value]
		for _, property := range properties {
			// More generators read enum than const.
			narrow(s.named[members[value]], property, object{"type": "string", "enum": []string{value}})
		}
	}
	s.named[name] = object{"oneOf": choices, "discriminator": object{"propertyName": properties[0], "mapping": mapping}}
}

// narrow gives a record's property another schema, and keeps its description.
func narrow(record object, name string, schema object) {
	properties := record["properties"].(object)
	text, _ := properties[name].(object)["description"].(string)
	properties[name] = described(schema, text)
}

func ref(name string) object { return object{"$ref": schemaPrefix + name} }

func capitalized(word string) string { return strings.ToUpper(word[:1]) + word[1:] }

// schemaName keeps the types of other packages from colliding with thread's.
func schemaName(t reflect.Type) string {
	if from := path.Base(t.PkgPath()); from != "thread" && from != "rest" {
		return capitalized(from) + t.Name()
	}
	return capitalized(t.Name())
}

func (s schemas) of(t reflect.Type) object {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return s.of(t.Elem())
	case kind == reflect.Interface, t == reflect.TypeFor[json.RawMessage]():
		return object{}
	case t == reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case t == reflect.TypeFor[thread.Network]():
		return object{"oneOf": []object{{"type": "boolean"}, s.of(reflect.TypeFor[[]string]())}}
	case kind == reflect.Slice:
		return object{"type": "array", "items": s.of(t.Elem())}
	case kind == reflect.Map:
		return object{"type": "object", "additionalProperties": s.of(t.Elem())}
	case kind == reflect.Struct:
		if name := schemaName(t); s.named[name] == nil {
			s.named[name] = object{} // A field may lead back here.
			s.named[name] = described(s.record(t), s.texts[t.String()])
		}
	case s.enums[schemaName(t)] != nil:
		s.named[t.Name()] = described(object{"type": "string", "enum": s.enums[t.Name()]}, s.texts[t.String()])
	default:
		return scalar(t)
	}
	return ref(schemaName(t))
}

func scalar(t reflect.Type) object {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return scalar(t.Elem())
	case t.Kind() == reflect.Bool:
		return object{"type": "boolean"}
	case zero.CanInt(), zero.CanUint():
		return object{"type": "integer", "format": "int64"}
	case zero.CanFloat():
		return object{"type": "number", "format": "double"}
	}
	return object{"type": "string"}
}

func (s schemas) record(t reflect.Type) object {
	properties, required := object{}, []string(nil)
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		property, omitted := s.of(field.Type), strings.Contains(options, "omit")
		// A list is never null, and nor is a pointer that is left out when it is nil.
		if field.Type.Kind() == reflect.Pointer && !omitted {
			if property["type"] != nil {
				property["type"] = []any{property["type"], "null"}
			} else {
				property = object{"anyOf": []object{property, {"type": "null"}}}
			}
		}
		properties[name] = described(property, s.texts.ofField(t, field))
		// The fields of an embedded pointer are there only if it is.
		if _, absent := reflect.Zero(t).FieldByIndexErr(field.Index); absent == nil && !omitted {
			required = append(required, name)
		}
	}
	if required == nil {
		return object{"type": "object", "properties": properties}
	}
	return object{"type": "object", "properties": properties, "required": required}
}
