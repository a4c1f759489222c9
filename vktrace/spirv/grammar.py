"""The numbers from the SPIR-V specification that vktrace uses, under its names."""

from enum import IntEnum

MAGIC = 0x07230203
HEADER_WORDS = 5
GL_COMPUTE = 5
VULKAN_MEMORY_MODEL = 3
FIND_U_MSB = 75  # of GLSL.std.450


class Op(IntEnum):
    Nop = 0
    Undef = 1
    SourceContinued = 2
    Source = 3
    SourceExtension = 4
    Name = 5
    MemberName = 6
    String = 7
    Line = 8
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
    TypeImage = 25
    TypeSampledImage = 27
    TypeArray = 28
    TypeRuntimeArray = 29
    TypeStruct = 30
    TypePointer = 32
    TypeFunction = 33
    ConstantTrue = 41
    ConstantFalse = 42
    Constant = 43
    ConstantComposite = 44
    ConstantNull = 46
    SpecConstantTrue = 48
    SpecConstantFalse = 49
    SpecConstant = 50
    SpecConstantComposite = 51
    SpecConstantOp = 52
    Function = 54
    FunctionParameter = 55
    FunctionEnd = 56
    FunctionCall = 57
    Variable = 59
    ImageTexelPointer = 60
    Load = 61
    Store = 62
    CopyMemory = 63
    AccessChain = 65
    InBoundsAccessChain = 66
    PtrAccessChain = 67
    ArrayLength = 68
    Decorate = 71
    MemberDecorate = 72
    DecorationGroup = 73
    GroupDecorate = 74
    GroupMemberDecorate = 75
    VectorExtractDynamic = 77
    CompositeConstruct = 80
    CompositeExtract = 81
    CopyObject = 83
    SampledImage = 86
    ImageSampleImplicitLod = 87
    ImageFetch = 95
    ImageGather = 96
    ImageDrefGather = 97
    ImageRead = 98
    ImageWrite = 99
    Image = 100
    UConvert = 113
    ConvertPtrToU = 117
    ConvertUToPtr = 120
    Bitcast = 124
    IAdd = 128
    FAdd = 129
    ISub = 130
    FSub = 131
    IMul = 132
    FMul = 133
    UDiv = 134
    SDiv = 135
    FDiv = 136
    UMod = 137
    SMod = 139
    FRem = 140
    FMod = 141
    VectorTimesScalar = 142
    MatrixTimesScalar = 143
    VectorTimesMatrix = 144
    MatrixTimesVector = 145
    MatrixTimesMatrix = 146
    OuterProduct = 147
    Dot = 148
    LogicalOr = 166
    LogicalAnd = 167
    LogicalNot = 168
    Select = 169
    IEqual = 170
    INotEqual = 171
    UGreaterThan = 172
    SGreaterThan = 173
    UGreaterThanEqual = 174
    SGreaterThanEqual = 175
    ULessThan = 176
    SLessThan = 177
    ULessThanEqual = 178
    SLessThanEqual = 179
    ShiftRightLogical = 194
    ShiftLeftLogical = 196
    BitwiseOr = 197
    BitwiseXor = 198
    BitwiseAnd = 199
    Not = 200
    BitFieldUExtract = 203
    ControlBarrier = 224
    AtomicLoad = 227
    AtomicStore = 228
    AtomicIAdd = 234
    AtomicUMax = 239
    AtomicXor = 242
    Phi = 245
    LoopMerge = 246
    SelectionMerge = 247
    Label = 248
    Branch = 249
    BranchConditional = 250
    Switch = 251
    Return = 253
    Unreachable = 255
    GroupAll = 261
    GroupFAdd = 265
    GroupSMax = 271
    NoLine = 317
    ModuleProcessed = 330
    ExecutionModeId = 331
    DecorateId = 332
    GroupNonUniformElect = 333
    GroupNonUniformBallot = 339
    GroupNonUniformBallotBitCount = 342
    GroupNonUniformIAdd = 349
    GroupNonUniformFAdd = 350
    GroupNonUniformFMul = 352
    GroupNonUniformUMax = 357
    GroupNonUniformQuadSwap = 366
    CopyLogical = 400
    PtrDiff = 403
    TypeUntypedPointerKHR = 4417
    UntypedVariableKHR = 4418
    SubgroupBallotKHR = 4421
    SubgroupFirstInvocationKHR = 4422
    FmaKHR = 4427
    SubgroupReadInvocationKHR = 4432
    ExtInstWithForwardRefsKHR = 4433
    SDot = 4450
    SUDotAccSat = 4455
    TypeCooperativeMatrixKHR = 4456
    CooperativeMatrixLoadKHR = 4457
    CooperativeMatrixStoreKHR = 4458
    CooperativeMatrixMulAddKHR = 4459
    CompositeConstructReplicateEXT = 4463
    ReadClockKHR = 5056
    CooperativeMatrixConvertNV = 5293
    TypeCooperativeMatrixNV = 5358
    CooperativeMatrixLoadNV = 5359
    CooperativeMatrixStoreNV = 5360
    CooperativeMatrixMulAddNV = 5361
    CooperativeMatrixLengthNV = 5362
    CooperativeMatrixReduceNV = 5366
    CooperativeMatrixLoadTensorNV = 5367
    CooperativeMatrixStoreTensorNV = 5368
    CooperativeMatrixPerElementOpNV = 5369
    TypeTensorLayoutNV = 5370
    TypeTensorViewNV = 5371
    TensorViewSetStrideNV = 5379
    TensorViewSetClipNV = 5382
    TensorLayoutSetBlockSizeNV = 5384
    CooperativeMatrixTransposeNV = 5390
    AtomicFMinEXT = 5614
    AtomicFMaxEXT = 5615
    AssumeTrueKHR = 5630
    ExpectKHR = 5631
    DecorateString = 5632
    MemberDecorateString = 5633
    AtomicFAddEXT = 6035


class Decoration(IntEnum):
    SpecId = 1
    Block = 2
    BufferBlock = 3
    RowMajor = 4
    ArrayStride = 6
    MatrixStride = 7
    BuiltIn = 11
    NonWritable = 24
    Binding = 33
    DescriptorSet = 34
    Offset = 35


class BuiltIn(IntEnum):
    NumWorkgroups = 24
    WorkgroupSize = 25
    WorkgroupId = 26
    LocalInvocationIndex = 29
    SubgroupSize = 36
    SMIDNV = 5377


class Storage(IntEnum):
    UniformConstant = 0
    Input = 1
    Uniform = 2
    Workgroup = 4
    Private = 6
    Function = 7
    PushConstant = 9
    Image = 11
    StorageBuffer = 12
    PhysicalStorageBuffer = 5349


class Mode(IntEnum):
    LocalSize = 17
    LocalSizeId = 38


class Capability(IntEnum):
    Int64 = 11
    Int64Atomics = 12
    GroupNonUniform = 61
    GroupNonUniformArithmetic = 63
    GroupNonUniformBallot = 64
    ShaderClockKHR = 5055
    PhysicalStorageBufferAddresses = 5347
    ShaderSMBuiltinsNV = 5373


class Addressing(IntEnum):
    Logical = 0
    PhysicalStorageBuffer64 = 5348


class Scope(IntEnum):
    Device = 1
    Workgroup = 2
    Subgroup = 3
    Invocation = 4
    QueueFamily = 5


class Debug(IntEnum):
    """Instructions of NonSemantic.Shader.DebugInfo.100."""

    CompilationUnit = 1
    Function = 20
    Source = 35
    SourceContinued = 102
    Line = 103
    NoLine = 104


class Glsl(IntEnum):
    """Instructions of GLSL.std.450."""

    Radians = 11
    Degrees = 12
    Sin = 13
    InverseSqrt = 32
    Determinant = 33
    MatrixInverse = 34
    Modf = 35
    UMin = 38
    UMax = 41
    FMix = 46
    SmoothStep = 49
    Fma = 50
    Frexp = 51
    Length = 66
    Distance = 67
    Cross = 68
    Normalize = 69
    FaceForward = 70
    Reflect = 71
    Refract = 72
