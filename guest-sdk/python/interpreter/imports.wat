;; The imports of world.wit, as the linker wants to find them in a library that calls them without Python's bindings.
;; It refuses any that differ.
(component
  (@custom "wit-component-encoding" "\04\00")
  (type $package (component
    (export "wasmill:guest/native@1.0.0" (component
      (import "read" (func (param "capacity" u32) (param "cursor" (list u8)) (result (tuple u32 (list u8)))))
      (import "emit" (func (param "bytes" (list u8)) (param "entries" (list u8)) (param "output" (list u8))))
      (import "count" (func (param "name" (list u8)) (param "amount" s64)))
      (import "fail" (func (param "message" (list u8))))))))
  (export "native" (type $package)))
