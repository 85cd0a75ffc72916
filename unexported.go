package shareq

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
)

// jsonFields is what encoding/json makes of the fields in a type.
type jsonFields struct {
	written, unexported bool
	seen                []reflect.Type
}

// onlyUnexported reports whether a type has fields with content, and JSON leaves out every one.
func onlyUnexported(typ reflect.Type) bool {
	var fields jsonFields
	fields.add(typ)
	return fields.unexported && !fields.written
}

func (f *jsonFields) add(typ reflect.Type) {
	if slices.Contains(f.seen, typ) {
		return
	}
	f.seen = append(f.seen, typ)
	if pointer := reflect.PointerTo(typ); pointer.Implements(reflect.TypeFor[json.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		f.written = true
		return
	}
	switch typ.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		f.add(typ.Elem())
	case reflect.Struct:
		for field := range typ.Fields() {
			switch {
			case field.Tag.Get("json") == "-":
			case field.IsExported() || embedsStruct(field):
				f.add(field.Type)
			case field.Type.Size() > 0:
				f.unexported = true
			}
		}
	default:
		f.written = true
	}
}

// embedsStruct reports whether JSON looks into a field whatever its name.
func embedsStruct(field reflect.StructField) bool {
	typ := field.Type
	if typ.Kind() == reflect.Pointer {
		typ = typ.Elem()
	}
	return field.Anonymous && typ.Kind() == reflect.Struct
}

// isZero looks through pointers.
func isZero(v reflect.Value) bool {
	for v.Kind() == reflect.Pointer && !v.IsNil() {
		v = v.Elem()
	}
	return v.IsZero()
}

// hidesContent reports whether JSON would leave out all that a value holds.
func hidesContent(value any) bool {
	return onlyUnexported(reflect.TypeOf(value)) && !isZero(reflect.ValueOf(value))
}
