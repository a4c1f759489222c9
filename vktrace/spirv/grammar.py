"""The numbers from the SPIR-V specification that vktrace uses, under its names."""

from enum import IntEnum

MAGIC = 0x07230203
HEADER_WORDS = 5
GL_COMPUTE = 5
VULKAN_MEMORY_MODEL = 3
FIND_U_MSB = 75  # of GLSL.std.450


class Op(IntEnum):
    SourceContinued = 2
    Source = 3
    SourceExtension = 4
    Name = 5
    MemberName = 6
    String = 7
    Extension = 10
    ExtInstImport = 11
    ExtInst = 12
    MemoryModel = 14
    EntryPoint = 15
    ExecutionMode = 16
    Capability = 17
    TypeVoid = 19
    TypeBool = 20
    TypeInt = 21
    TypeFloat = 22
    TypeVector = 23
    TypeMatrix = 24
    TypeArray = 28
    TypeStruct = 30
    TypePointer = 32
    TypeFunction = 33
    ConstantTrue = 41
    ConstantFalse = 42
    Constant = 43
    ConstantComposite = 44
    SpecConstantTrue = 48
    SpecConstantFalse = 49
    SpecConstant = 50
    SpecConstantComposite = 51
    SpecConstantOp = 52
    Function = 54
    FunctionEnd = 56
    FunctionCall = 57
    Variable = 59
    Load = 61
    CopyMemory = 63
    AccessChain = 65
    InBoundsAccessChain = 66
    PtrAccessChain = 67
    Decorate = 71
    MemberDecorate = 72
    DecorationGroup = 73
    GroupDecorate = 74
    GroupMemberDecorate = 75
    CompositeConstruct = 80
    CompositeExtract = 81
    CopyObject = 83
    UConvert = 113
    ConvertUToPtr = 120
    Bitcast = 124
    IAdd = 128
    ISub = 130
    IMul = 132
    UDiv = 134
    SDiv = 135
    UMod = 137
    SMod = 139
    LogicalOr = 166
    LogicalAnd = 167
    Select = 169
    IEqual = 170
    INotEqual = 171
    UGreaterThan = 172
    SGreaterThan = 173
    ULessThan = 176
    SLessThan = 177
    ShiftRightLogical = 194
    ShiftLeftLogical = 196
    BitwiseOr = 197
    BitwiseXor = 198
    BitwiseAnd = 199
    AtomicLoad = 227
    AtomicUMax = 239
    Phi = 245
    SelectionMerge = 247
    Label = 248
    Branch = 249
    BranchConditional = 250
    Return = 253
    ModuleProcessed = 330
    ExecutionModeId = 331
    DecorateId = 332
    GroupNonUniformElect = 333
    TypeUntypedPointerKHR = 4417
    ReadClockKHR = 5056
    DecorateString = 5632
    MemberDecorateString = 5633


class Decoration(IntEnum):
    SpecId = 1
    Block = 2
    RowMajor = 4
    ArrayStride = 6
    MatrixStride = 7
    BuiltIn = 11
    Offset = 35


class BuiltIn(IntEnum):
    NumWorkgroups = 24
    WorkgroupSize = 25
    WorkgroupId = 26
    LocalInvocationIndex = 29
    SMIDNV = 5377


class Storage(IntEnum):
    UniformConstant = 0
    Input = 1
    Uniform = 2
    Workgroup = 4
    PushConstant = 9
    StorageBuffer = 12
    PhysicalStorageBuffer = 5349


class Mode(IntEnum):
    LocalSize = 17
    LocalSizeId = 38


class Capability(IntEnum):
    Int64 = 11
    Int64Atomics = 12
    GroupNonUniform = 61
    ShaderClockKHR = 5055
    PhysicalStorageBufferAddresses = 5347
    ShaderSMBuiltinsNV = 5373


class Addressing(IntEnum):
    Logical = 0
    PhysicalStorageBuffer64 = 5348


class Scope(IntEnum):
    Device = 1
    Subgroup = 3
    QueueFamily = 5


class Debug(IntEnum):
    """Instructions of NonSemantic.Shader.DebugInfo.100."""

    CompilationUnit = 1
    Function = 20
    Source = 35
